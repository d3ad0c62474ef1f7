// Stream calls that blobs and logs share.
import type { LogPart } from "../store.js";
import { Patience } from "./patience.js";
import { bytesOf, type MessageQuery, refusal, type StoredMessage, type Stream } from "./stream.js";

export const read = (stream: Stream, query: MessageQuery): Promise<StoredMessage | undefined> =>
  stream.message(query, new Patience(stream.link));

export async function partsAfter(stream: Stream, subject: string, after: number, count: number): Promise<LogPart[]> {
  const parts: LogPart[] = [];
  while (parts.length < count) {
    const next = await read(stream, { seq: (parts.at(-1)?.position ?? after) + 1, next_by_subj: subject });
    if (!next) break;
    parts.push({ bytes: bytesOf(next), position: next.seq });
  }
  return parts;
}

export async function purge(
  stream: Stream,
  request: { readonly filter?: string; readonly seq?: number },
): Promise<void> {
  const reply = await stream.ask("STREAM.PURGE", request, new Patience(stream.link));
  if (reply?.error) throw refusal(reply.error);
}
