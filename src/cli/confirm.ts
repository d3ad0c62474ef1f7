import { terminal } from "./terminal.js";

export const canAsk = ({ json }: { readonly json?: boolean | undefined }): boolean =>
  terminal.isInteractive && process.stdin.isTTY && process.stderr.isTTY && !json;

/** Asks on the terminal. Anything but yes is no. */
export async function confirms(question: string): Promise<boolean> {
  const { createInterface } = await import("node:readline");
  // Left to the terminal's own line editing, so that Ctrl-C is an ordinary interrupt.
  const lines = createInterface({ input: process.stdin, terminal: false });
  process.stderr.write(`${question} [y/N] `);
  try {
    for await (const line of lines) return /^y(es)?$/i.test(line.trim());
    process.stderr.write("\n");
    return false;
  } finally {
    lines.close();
  }
}
