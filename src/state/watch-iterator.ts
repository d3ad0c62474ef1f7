// Turns a watch into an async iterator. The handler waits until its change is taken, so nothing queues up.
import type { Watch } from "../storage/contract/records.js";
import { onAbort } from "./signals.js";

type StartWatch<T> = (handler: (change: T) => Promise<void>, signal: AbortSignal) => Promise<Watch>;

export function watchIterator<T>(start: StartWatch<T>, signal: AbortSignal | undefined): AsyncIterableIterator<T> {
  const stopping = new AbortController();

  async function* changes(): AsyncGenerator<T, undefined> {
    let pending: { readonly change: T; readonly taken: () => void } | undefined;
    let end: PromiseSettledResult<void> | undefined;
    let wake: (() => void) | undefined;
    const deliver = (change: T): Promise<void> =>
      new Promise((taken) => {
        pending = { change, taken };
        wake?.();
      });
    const stopListening = onAbort(signal, () => stopping.abort());
    void Promise.allSettled([start(deliver, stopping.signal).then(({ done }) => done)]).then(([settled]) => {
      end = settled;
      wake?.();
    });
    onAbort(stopping.signal, () => wake?.());
    try {
      while (!stopping.signal.aborted) {
        if (pending) {
          const { change, taken } = pending;
          pending = undefined;
          taken();
          yield change;
        } else if (end?.status === "rejected") throw end.reason;
        else {
          await new Promise<void>((resolve) => {
            wake = resolve;
          });
        }
      }
    } finally {
      stopListening();
      stopping.abort();
      pending?.taken();
    }
    return undefined;
  }

  const iterator = changes();
  // A waiting generator would delay `return` until the next change.
  const leave = iterator.return.bind(iterator);
  iterator.return = (value) => {
    stopping.abort();
    return leave(value);
  };
  return iterator;
}
