import { BusyMap } from "../../model/busy-map.js";
import type { Queue } from "../store.js";

interface Pool<Message> {
  readonly messages: BusyMap<string, Message>;
  readonly takers: Set<(message: Message) => void>;
}

function first<T>(values: Iterable<T>): T | undefined {
  for (const value of values) return value;
  return undefined;
}

/** The queue between a scheduler and a worker in the same process. */
export class MemoryQueue<Message> implements Queue<Message> {
  private readonly pools = new Map<string, Pool<Message>>();

  offer(pool: string, id: string, message: Message): void {
    const { messages, takers } = this.pool(pool);
    const taker = first(takers);
    if (taker) taker(message);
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
    const { messages, takers } = this.pool(pool);
    if (messages.size > 0) return messages.takeOldest();
    return new Promise((resolve) => {
      const taker = (message: Message | undefined): void => {
        takers.delete(taker);
        signal.removeEventListener("abort", giveUp);
        resolve(message);
      };
      const giveUp = (): void => taker(undefined);
      takers.add(taker);
      signal.addEventListener("abort", giveUp);
    });
  }

  private pool(name: string): Pool<Message> {
    const pool = this.pools.get(name) ?? { messages: new BusyMap(), takers: new Set() };
    this.pools.set(name, pool);
    return pool;
  }
}
