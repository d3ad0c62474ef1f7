// Sends the writes of a commit in one round trip, where a single server can enforce what they need. A large commit is
// an atomic batch. In a small one, a write that needs the one before it expects that to be the stream's last message.
import { UncertainWriteError } from "../contract/errors.js";
import { isUnconfirmed, type Message, type PendingWrite, type Publisher, type SendResult } from "./publisher.js";
import { errorCodes } from "./stream.js";

export interface FirstTry {
  readonly pending: PendingWrite;
  /** The first write of its batch or chain. It can have landed only directly after all from there on. */
  readonly start: number;
  result: SendResult | Error;
  /** True if its response was lost, and the server cannot tell whether it landed. */
  isUncertain?: boolean;
}

/** By position in the commit. A write without a first try is known not to have landed. */
export type FirstTries = (FirstTry | undefined)[];

type Needs = readonly number[] | undefined;

const asError = (error: unknown): Error => error as Error;

async function sendChains(publisher: Publisher, writes: readonly PendingWrite[], needs: Needs[]): Promise<FirstTries> {
  const tries: FirstTries = [];
  const sending: Promise<SendResult | Error>[] = [];
  for (const [at, pending] of writes.entries()) {
    const [own, previous] = [needs[at], tries[at - 1]];
    const isLinked = previous && own?.includes(at - 1) && own.every((need) => need >= previous.start);
    if (own?.length && !isLinked) tries.push(undefined);
    else {
      tries.push({ pending, start: isLinked ? previous.start : at, result: "unsent" });
      sending.push(publisher.sendAfter(pending, isLinked ? previous.pending : undefined).catch(asError));
    }
  }
  let sent = 0;
  for (const [at, first] of tries.entries()) {
    if (!first) continue;
    const result = (await sending[sent++]) as SendResult | Error;
    first.result = result;
    // The write before it failed, or another client's came between.
    if (typeof result === "object" && "err_code" in result && result.err_code === errorCodes.wrongLastId)
      tries[at] = undefined;
  }
  return tries;
}

async function sendBatch(publisher: Publisher, writes: readonly PendingWrite[]): Promise<FirstTries> {
  const results = (await publisher.sendAtomically(writes)) ?? [];
  return results.map((result, at) => ({ pending: writes[at] as PendingWrite, start: 0, result }));
}

const isLost = (first: FirstTry | undefined): first is FirstTry =>
  first !== undefined && !(first.result instanceof Error) && isUnconfirmed(first.result);

/** Finds out which writes with a lost response landed. One that did proves those before it, even if overwritten since. */
async function findLost(publisher: Publisher, tries: FirstTries): Promise<void> {
  const search = async (first: FirstTry): Promise<void> => {
    try {
      first.result = (await publisher.findLanded(first.pending)) ?? first.result;
    } catch (error) {
      // After another error, the retry of the write meets it again.
      first.isUncertain = error instanceof UncertainWriteError;
    }
  };
  await Promise.all(tries.filter(isLost).map(search));
  for (let at = tries.length - 1; at > 0; at--) {
    const [first, previous] = [tries[at], tries[at - 1]];
    if (typeof first?.result === "number" && first.start < at && isLost(previous)) previous.result = first.result - 1;
  }
}

/** Tries once each write that need not wait for a response. A cluster checks the last message's id too late for that. */
export async function sendFirstTries(
  publisher: Publisher,
  messages: readonly (Message & { readonly needs?: Needs })[],
): Promise<FirstTries> {
  const { stream, batcher } = publisher;
  const { isStandalone, dataBytesMax } = stream.nats;
  const way = batcher.wayToSend(messages.length);
  if (!isStandalone || way === "queue" || messages.some(({ data }) => data.length > dataBytesMax)) return [];
  const writes = messages.map((message) => publisher.prepare(message, stream.newBudget()));
  const tries = await (way === "batch"
    ? sendBatch(publisher, writes)
    : sendChains(
        publisher,
        writes,
        messages.map(({ needs }) => needs),
      ));
  if (tries.some(isLost)) await findLost(publisher, tries);
  return tries;
}
