import type { Environment } from "../../core/platform.js";
import { Secrets } from "../../core/secrets/secrets.js";
import { UsageError } from "../../util/errors.js";
import { type Logger, type LogLevel, logLevels } from "../../util/logger.js";
import { quote } from "../../util/text.js";
import { indent, type Style, stripControls, terminal } from "../output/terminal.js";

const styles: Readonly<Record<LogLevel, Style>> = { debug: "dim", info: "cyan", warn: "yellow", error: "red" };

/** Returns the lowest level to log. `SWALE_LOG` is a filter like `swale=debug`, of which only the level counts. */
function minLevel({ FRESHET_LOG, SWALE_LOG = "" }: Environment): number {
  const ofSwale = /trace|debug|info|warn|error|off/.exec(SWALE_LOG.toLowerCase())?.[0].replace("trace", "debug");
  const name = FRESHET_LOG?.toLowerCase() || ofSwale || "info";
  const least = [...logLevels, "off"].indexOf(name);
  if (least === -1)
    throw new UsageError(`FRESHET_LOG cannot be ${quote(name)}; it is one of ${logLevels.join(", ")} and off`);
  return least;
}

export const isJsonLog = (wantsJson = false): boolean => wantsJson || !process.stderr.isTTY;

/** Returns a service's log, on stderr: readable lines on a terminal, and JSON otherwise. */
export function openLogger(wantsJson: boolean): Logger {
  const least = minLevel(process.env);
  const paint = terminal.paintStderr;
  const secrets = Secrets.of({ ...process.env }, []);
  return (level, event, text, given = {}) => {
    if (logLevels.indexOf(level) < least) return;
    // Task output is masked already. This masks messages from a store, a cloud service or a webhook.
    const message = secrets.mask(text);
    const fields = typeof given.error === "string" ? { ...given, error: secrets.mask(given.error) } : given;
    const now = new Date();
    if (isJsonLog(wantsJson)) {
      terminal.jsonStderr({ time: now.toISOString(), level, event, message, ...fields });
      return;
    }
    const local = new Date(now.getTime() - now.getTimezoneOffset() * 60_000)
      .toISOString()
      .slice(0, 19)
      .replace("T", " ");
    const lines = indent(stripControls(message), " ".repeat(local.length + 7)).trimStart();
    terminal.printStderr(`${paint("dim", local)} ${paint(styles[level], level.padEnd(5))} ${lines}`);
  };
}
