import { closeSync, openSync, readdirSync, readSync } from "node:fs";
import { dirname, join, parse } from "node:path";
import { formatBytes, limits } from "../../core/limits.js";
import { errorCode, messageOf, UserError } from "../../util/errors.js";
import { clauses, nearest } from "../../util/text.js";
import { isGraphFile } from "../definition.js";

/** Reads a file up to the size limit. It reads in chunks, since a pipe has no size to check first. */
function readBounded(file: string): Uint8Array {
  const descriptor = openSync(file, "r");
  try {
    const chunks: Buffer[] = [];
    for (let total = 0; total <= limits.definitionBytes; ) {
      const chunk = Buffer.allocUnsafe(65_536);
      const count = readSync(descriptor, chunk);
      if (count === 0) return Buffer.concat(chunks);
      chunks.push(chunk.subarray(0, count));
      total += count;
    }
    throw new UserError(`it is larger than the limit of ${formatBytes(limits.definitionBytes)}; split the graph`);
  } finally {
    closeSync(descriptor);
  }
}

function suggestFile(file: string): string | undefined {
  try {
    const names = readdirSync(dirname(file)).filter(isGraphFile);
    const stem = nearest(
      parse(file).name,
      names.map((name) => parse(name).name),
    );
    const match = names.find((name) => parse(name).name === stem);
    if (match) return `did you mean ${join(dirname(file), match)}?`;
    const usual = names.find((name) => parse(name).name === "graph") ?? "graph.toml";
    return /^\w+$/.test(file) ? `give the graph's file, such as ${usual}, and not its name` : undefined;
  } catch {
    return undefined;
  }
}

function whyUnreadable(file: string, error: unknown): string {
  switch (errorCode(error)) {
    case "ENOENT":
      return clauses("there is no such file", suggestFile(file) ?? '"freshet init" writes one to start from');
    case "EISDIR":
      return `it is a folder; name the file, such as ${join(file, "graph.toml")}`;
    case "EACCES":
      return "permission denied";
    default:
      return messageOf(error);
  }
}

/** Reads a graph file. @throws UserError with the reason why it cannot. */
export function readGraphFile(file: string): Uint8Array {
  try {
    return readBounded(file);
  } catch (error) {
    throw new UserError(`cannot read ${file}: ${whyUnreadable(file, error)}`);
  }
}
