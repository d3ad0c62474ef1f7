import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { DbtLink } from "../../core/dbt/link.js";
import { messageOf, UserError } from "../../util/errors.js";

/** The longest folder path that leaves room for the socket, whose path is limited to about 100 bytes. */
const folderBytesMax = 80;

async function answer(link: DbtLink, line: string): Promise<unknown> {
  const [method, warehouse, tables] = JSON.parse(line);
  if (method === "situation") return link.situation();
  if (method === "read") return link.read(warehouse);
  if (method === "write") return link.write(warehouse, tables);
  return method === "tryLock" ? link.tryLock(warehouse) : link.unlock();
}

/** Serves `link` on a private socket while `work` runs with its path, and then releases the task's lock. */
export async function withLink<Result>(
  link: DbtLink,
  within: string | undefined,
  work: (path: string) => Promise<Result>,
): Promise<Result> {
  const sockets: Socket[] = [];
  let answered: Promise<unknown> = Promise.resolve();
  const server = createServer((socket) => {
    sockets.push(socket);
    // A killed task breaks its connection, and its attempt result already reports that.
    const lines = createInterface({ input: socket.on("error", () => {}) }).on("error", () => {});
    lines.on("line", (line) => {
      answered = answered
        .then(() => answer(link, line))
        .then(
          (value) => ({ value }),
          (error) => ({ error: messageOf(error) }),
        )
        .then((reply) => socket.write(`${JSON.stringify(reply)}\n`));
    });
  });
  let folder: string | undefined;
  try {
    try {
      folder = mkdtempSync(join(within && Buffer.byteLength(within) <= folderBytesMax ? within : "/tmp", "dbt-"));
      await once(server.listen(join(folder, "link")), "listening");
    } catch (error) {
      throw new UserError(
        `cannot create a socket for a dbt task (${messageOf(error)}); free some space there, or set TMPDIR`,
      );
    }
    return await work(join(folder, "link"));
  } finally {
    server.close();
    for (const socket of sockets) socket.destroy();
    await answered;
    await link.unlock();
    if (folder) rmSync(folder, { recursive: true, force: true });
  }
}
