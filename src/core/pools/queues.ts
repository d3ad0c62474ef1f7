// Tasks that name the same pools wait in one queue. So a task that waits for its second pool holds up no task that has
// only its first.

const separator = "\0";

/** Returns the name of the queue for some pools. For one pool, it is the pool's own name. */
export const queueOf = (pools: readonly string[]): string => pools.join(separator);

export const poolsOf = (queue: string): [first: string, ...others: string[]] =>
  queue.split(separator) as [string, ...string[]];
