import { connect } from "node:net";
import { createInterface } from "node:readline";
import { type DbtLink, linkVariable } from "../../core/dbt/link.js";
import { messageOf, UserError } from "../../util/errors.js";

export class LinkError extends UserError {}

/** Connects a dbt task to its worker, if a worker started it. Send one request at a time. */
export function openLink(): (DbtLink & { close(): void }) | undefined {
  const path = process.env[linkVariable];
  if (!path) return undefined;
  const socket = connect(path);
  const replies = createInterface({ input: socket })[Symbol.asyncIterator]();
  async function send<Value>(...request: unknown[]): Promise<Value> {
    try {
      socket.write(`${JSON.stringify(request)}\n`);
      const { done, value: line } = await replies.next();
      const { value, error } = done ? { value: undefined, error: "the worker has gone" } : JSON.parse(line);
      if (error !== undefined) throw new Error(error);
      return value;
    } catch (error) {
      throw new LinkError(`cannot reach the store's records of the warehouse's tables: ${messageOf(error)}`);
    }
  }
  // The request that a socket error interrupts reports that error.
  socket.on("error", () => {});
  return {
    situation: () => send("situation"),
    read: (warehouse) => send("read", warehouse),
    write: (warehouse, tables) => send("write", warehouse, tables),
    tryLock: (warehouse) => send("tryLock", warehouse),
    unlock: () => send("unlock"),
    close: () => void socket.destroy(),
  };
}
