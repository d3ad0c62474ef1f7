/** A queue for simulated processes, which share one real process. */
export class MemoryQueue {
  #pools = new Map();

  offer(pool, id, message) {
    const { messages, waiters } = this.#pool(pool);
    const [waiter] = waiters;
    if (waiter) waiter(message);
    else messages.set(id, message);
  }

  withdraw(pool, id) {
    return this.#pool(pool).messages.delete(id);
  }

  forget(pool, id) {
    this.withdraw(pool, id);
  }

  async take(pool, signal) {
    if (signal.aborted) return undefined;
    const { messages, waiters } = this.#pool(pool);
    for (const [id, message] of messages) return messages.delete(id) && message;
    return new Promise((resolve) => {
      const waiter = (message) => {
        waiters.delete(waiter);
        signal.removeEventListener("abort", giveUp);
        resolve(message);
      };
      const giveUp = () => waiter(undefined);
      waiters.add(waiter);
      signal.addEventListener("abort", giveUp);
    });
  }

  #pool(name) {
    if (!this.#pools.has(name)) this.#pools.set(name, { messages: new Map(), waiters: new Set() });
    return this.#pools.get(name);
  }
}
