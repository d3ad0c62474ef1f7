/** Carries hints from schedulers to workers. It may lose or repeat a message. */
export interface Queue<Message> {
  /** The limit on a message's size, if there is one. */
  readonly messageBytesMax?: number;
  /** Adds a message, replacing one that still waits under the same `id`. */
  offer(pool: string, id: string, message: Message): void;
  /** Removes a message. Returns false if it is known to have been taken. */
  withdraw(pool: string, id: string): boolean;
  /** Drops a message that was probably taken and is no longer needed. Withdraws it only where that costs nothing. */
  forget(pool: string, id: string): void;
  /**
   * Waits for the pool's oldest message. Returns undefined once `signal` aborts. `room` is how many tasks the caller
   * could start now: no more messages than that are kept from other workers.
   */
  take(pool: string, signal: AbortSignal, room?: number): Promise<Message | undefined>;
}
