import { closeSync, constants, openSync, readSync } from "node:fs";
import { delimiter, resolve } from "node:path";
import { decodeText } from "../../util/encoding.js";

function headOf(path: string): Buffer | undefined {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    const head = Buffer.alloc(256);
    return head.subarray(0, readSync(descriptor, head, 0, head.length, 0));
  } catch {
    return undefined;
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

/** Returns how an editor has spoiled a script's #! line, if it has. `program` is relative to `cwd`, or on `path`. */
export function shebangProblem(program: string, cwd: string, path = ""): string | undefined {
  const folders = program.includes("/") ? [""] : path.split(delimiter);
  const head = folders.map((folder) => headOf(resolve(cwd, folder, program))).find(Boolean);
  const text = head ? decodeText(head) : "";
  if (!text.startsWith("#!")) return undefined;
  if (head?.toString("latin1", 0, 2) !== "#!")
    return "it starts with a byte order mark; save it as UTF-8 without one, and with LF line ends";
  return /^.*\r/.test(text) ? "it has Windows line ends (CRLF); save it with LF" : undefined;
}

/** Returns the program that dash or bash could not start, according to the last line of the log. */
export function unstartedProgramIn(log: string): string | undefined {
  return /(?:^|\n)[^\s:]+: (?:(?:line )?\d+: )?(?:eval: )?([^:\n]+): .*(?:not found|bad interpreter.*)$/.exec(log)?.[1];
}
