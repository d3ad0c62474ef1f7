// Stream calls that blobs and logs share.
import type { LogPart } from "../store.js";
import { RetryBudget } from "./retry-budget.js";
import { bytesOf, type MessageQuery, type NatsStream, refusal, type StoredMessage } from "./stream.js";

export const readMessage = (stream: NatsStream, query: MessageQuery): Promise<StoredMessage | undefined> =>
  stream.message(query, new RetryBudget(stream.nats));

export async function partsAfter(
  stream: NatsStream,
  subject: string,
  after: number,
  count: number,
): Promise<LogPart[]> {
  const parts: LogPart[] = [];
  while (parts.length < count) {
    const next = await readMessage(stream, { seq: (parts.at(-1)?.position ?? after) + 1, next_by_subj: subject });
    if (!next) break;
    parts.push({ bytes: bytesOf(next), position: next.seq });
  }
  return parts;
}

export async function purge(
  stream: NatsStream,
  request: { readonly filter?: string; readonly seq?: number },
): Promise<void> {
  const reply = await stream.request("STREAM.PURGE", request, new RetryBudget(stream.nats));
  if (reply?.error) throw refusal(reply.error);
}
