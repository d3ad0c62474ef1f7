// The log of a long-running command, on stderr: readable lines on a terminal, and JSON otherwise.
import { type Journal, type Level, levels } from "../../daemon/journal.js";
import { UsageError } from "../../model/errors.js";
import { Secrets } from "../../model/secrets.js";
import { quote } from "../../model/text.js";
import type { Environment } from "../../model/world.js";
import { harmless, indent, type Style, terminal } from "../terminal.js";

const styles: Readonly<Record<Level, Style>> = { debug: "dim", info: "cyan", warn: "yellow", error: "red" };

/** Returns the lowest level to log. swale's variable holds a filter like `swale=debug`, whose level is used. */
function leastLevel({ FRESHET_LOG, SWALE_LOG = "" }: Environment): number {
  const ofSwale = /trace|debug|info|warn|error|off/.exec(SWALE_LOG.toLowerCase())?.[0].replace("trace", "debug");
  const name = FRESHET_LOG?.toLowerCase() || ofSwale || "info";
  const least = [...levels, "off"].indexOf(name);
  if (least === -1)
    throw new UsageError(`FRESHET_LOG cannot be ${quote(name)}; it is one of ${levels.join(", ")} and off`);
  return least;
}

export const isJsonLog = (wantsJson = false): boolean => wantsJson || !process.stderr.isTTY;

export function openJournal(wantsJson: boolean): Journal {
  const least = leastLevel(process.env);
  const paint = terminal.paintNote;
  const secrets = Secrets.of({ ...process.env }, []);
  return (level, event, text, given = {}) => {
    if (levels.indexOf(level) < least) return;
    // Task output is masked already. This masks messages from a store, a cloud service or a webhook.
    const message = secrets.mask(text);
    const fields = typeof given.error === "string" ? { ...given, error: secrets.mask(given.error) } : given;
    const now = new Date();
    if (isJsonLog(wantsJson)) {
      terminal.asideJson({ time: now.toISOString(), level, event, message, ...fields });
      return;
    }
    const local = new Date(now.getTime() - now.getTimezoneOffset() * 60_000)
      .toISOString()
      .slice(0, 19)
      .replace("T", " ");
    const lines = indent(harmless(message), " ".repeat(local.length + 7)).trimStart();
    terminal.aside(`${paint("dim", local)} ${paint(styles[level], level.padEnd(5))} ${lines}`);
  };
}
