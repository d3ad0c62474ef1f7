import { ChurnMap } from "../../util/collections/churn-map.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import type { Queue } from "../store.js";

interface Pool<Message> {
  readonly messages: ChurnMap<string, Message>;
  readonly waiters: Set<(message: Message) => void>;
}

/** The queue between a scheduler and a worker in the same process. */
export class MemoryQueue<Message> implements Queue<Message> {
  private readonly pools = new Map<string, Pool<Message>>();

  offer(pool: string, id: string, message: Message): void {
    const { messages, waiters } = this.pool(pool);
    const [waiter] = waiters;
    if (waiter) waiter(message);
    else messages.set(id, message);
  }

  withdraw(pool: string, id: string): boolean {
    return this.pool(pool).messages.take(id) !== undefined;
  }

  forget(pool: string, id: string): void {
    this.withdraw(pool, id);
  }

  async take(pool: string, signal: AbortSignal): Promise<Message | undefined> {
    if (signal.aborted) return undefined;
    const { messages, waiters } = this.pool(pool);
    if (messages.size > 0) return messages.takeOldest();
    return new Promise((resolve) => {
      const waiter = (message: Message | undefined): void => {
        waiters.delete(waiter);
        signal.removeEventListener("abort", giveUp);
        resolve(message);
      };
      const giveUp = (): void => waiter(undefined);
      waiters.add(waiter);
      signal.addEventListener("abort", giveUp);
    });
  }

  private pool(name: string): Pool<Message> {
    return getOrCreate(this.pools, name, () => ({ messages: new ChurnMap(), waiters: new Set() }));
  }
}
