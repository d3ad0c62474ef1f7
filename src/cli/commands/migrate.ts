import { resolve } from "node:path";
import { storeFormat } from "../../storage/format.js";
import { defineCommand, storeUsage } from "../command.js";
import { oneLine, terminal } from "../output/terminal.js";
import { withStore } from "../store.js";

export default defineCommand({
  details:
    "Any command that writes does the same. It first keeps a backup that the older freshet can restore, " +
    "and it refuses while an older daemon, worker or run is alive.",
  examples: ["", "--backup before-upgrade.backup"],
  usage: () =>
    storeUsage().option("--backup <file>", "where to keep the backup (default: a new file in a folder of freshet's)"),
  run: (flags) =>
    withStore(
      flags,
      async ({ records: { location } }) => {
        if (flags.json) terminal.json({ store: location, format: storeFormat });
        else terminal.print(`${oneLine(location)}: format ${storeFormat}`);
      },
      { opener: { backupFile: flags.backup === undefined ? undefined : resolve(flags.backup) } },
    ),
});
