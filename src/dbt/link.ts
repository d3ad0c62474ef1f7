// The task's end of the link to its worker.
import { connect } from "node:net";
import { createInterface } from "node:readline";
import { type DbtLink, linkVariable } from "../model/dbt-link.js";
import { messageOf, UserError } from "../model/errors.js";

export class LinkError extends UserError {}

/** Connects to the worker, or returns undefined if no worker started this process. Send one request at a time. */
export function openLink(): (DbtLink & { close(): void }) | undefined {
  const path = process.env[linkVariable];
  if (!path) return undefined;
  const socket = connect(path);
  const replies = createInterface({ input: socket })[Symbol.asyncIterator]();
  async function ask<Value>(...request: unknown[]): Promise<Value> {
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
    situation: () => ask("situation"),
    read: (warehouse) => ask("read", warehouse),
    write: (warehouse, tables) => ask("write", warehouse, tables),
    tryLock: (warehouse) => ask("tryLock", warehouse),
    unlock: () => ask("unlock"),
    close: () => void socket.destroy(),
  };
}
