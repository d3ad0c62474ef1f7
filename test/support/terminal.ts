import { stripVTControlCharacters } from "node:util";

/** Runs a command line on a pseudo-terminal. What it shows is in `stdout`, and `child.stdin` is the keyboard. */
export function onTerminal(project, line, env) {
  const args =
    process.platform === "darwin" ? ["-q", "/dev/null", "sh", "-c", line] : ["-qec", `exec ${line}`, "/dev/null"];
  const running = project.spawn("script", args, { env: { TERM: "xterm", ...env } });
  return Object.assign(running, { text: () => stripVTControlCharacters(running.stdout).replaceAll("\r", "") });
}
