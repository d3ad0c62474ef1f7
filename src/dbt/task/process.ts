// Runs dbt for a task, and forwards its output with secrets masked.
import { spawn } from "node:child_process";
import { linkVariable } from "../../core/dbt/link.js";
import { MaskedStream } from "../../core/secrets/masked-stream.js";
import { UserError } from "../../util/errors.js";
import { dbtProgram, startFailure } from "../project/program.js";
import type { ProfileSecrets } from "../project/secrets.js";

const tailCharacters = 8192;
/** The shell's exit status for a missing program. */
const notFound = 127;

export interface DbtExit {
  /** An exit status, or the name of a signal. */
  readonly status: number | string;
  readonly tail: string;
}

export function callDbt(args: readonly string[], { secrets, unreadable }: ProfileSecrets): Promise<DbtExit> {
  // Stopping a task sends SIGTERM to all its processes, which would kill dbt and leave its queries running in the
  // warehouse. So dbt ignores SIGTERM and gets SIGINT instead, at which it cancels the queries.
  const child = spawn("/bin/sh", ["-c", 'trap "" TERM; exec "$@"', "sh", dbtProgram(), ...args], {
    stdio: ["ignore", "pipe", "pipe"],
    env: { PYTHONUNBUFFERED: "1", ...process.env, [linkVariable]: undefined },
  });
  const interrupt = (): void => void child.kill("SIGINT");
  process.on("SIGTERM", interrupt);
  let tail = "";
  const forward = (text: string): void => {
    tail = (tail + text).slice(-tailCharacters);
    if (!unreadable) process.stderr.write(text);
  };
  for (const stream of [child.stdout, child.stderr]) {
    const masked = new MaskedStream(secrets.needles);
    stream.setEncoding("utf8").on("data", (text: string) => forward(masked.write(text)));
    stream.on("end", () => forward(masked.end("")));
  }
  return new Promise((resolve, reject) => {
    child.on("error", (error) => reject(error));
    child.on("close", (status, signal) => {
      process.off("SIGTERM", interrupt);
      // dbt exits with 2 on an invalid profile, so any other status means that it could read the file after all.
      if (unreadable && status !== 2) process.stderr.write(tail);
      if (status === notFound) reject(new UserError(startFailure({ code: "ENOENT" })));
      else if (unreadable && status === 2) reject(new UserError(unreadable));
      else resolve({ status: status ?? String(signal), tail });
    });
  });
}
