// Applies a commit. A write that has no first try, or whose first try failed, waits for the writes that it needs.
import { applyWhenReady } from "../commit.js";
import type { Write, WriteResult } from "../contract/records.js";
import { type FirstTries, type FirstTry, sendFirstTries } from "./first-tries.js";
import type { KnownWrites } from "./known-writes.js";
import type { Message, Publisher } from "./publisher.js";

export interface CommitMessage extends Message, Pick<Write, "key" | "needs"> {
  readonly data: Buffer;
}

/** Writes as `put` does, going on from a first try if there was one. */
type WriteAlone = (message: CommitMessage, first: FirstTry | undefined) => Promise<number | "conflict">;

export async function commitMessages(
  publisher: Publisher,
  messages: readonly CommitMessage[],
  known: KnownWrites | undefined,
  writeAlone: WriteAlone,
): Promise<WriteResult[]> {
  const noteKnown = (tries: FirstTries): FirstTries => {
    for (const [at, first] of tries.entries())
      if (typeof first?.result === "number") known?.add(first.result, (messages[at] as CommitMessage).key);
    return tries;
  };
  const sending = sendFirstTries(publisher, messages).then(noteKnown);
  known?.expect(sending);
  const tries = await sending;
  const firstResults = messages.map((_, at) => tries[at]?.result);
  if (firstResults.every((result) => typeof result === "number")) return firstResults;

  const results = await applyWhenReady(messages, async (message, at) => {
    const first = tries[at];
    if (typeof first?.result === "number") return first.result;
    const result = await writeAlone(message, first);
    if (result !== "conflict") known?.add(result, message.key);
    return result;
  });
  // Only a conflict may hide a write that landed.
  return results.map((result, at) => (result === "skipped" && tries[at]?.isUncertain ? "conflict" : result));
}
