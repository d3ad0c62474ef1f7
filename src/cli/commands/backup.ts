import { resolve } from "node:path";
import { BackupReader, streamBackup, writeBackup } from "../../features/backup/backup-file.js";
import type { BackupTotals } from "../../features/backup/format.js";
import { restore } from "../../features/backup/restore.js";
import { blobRepairHint, describeBlobProblem } from "../../features/doctor/blob-audit.js";
import { processLocation } from "../../platform/processes.js";
import { UsageError } from "../../util/errors.js";
import { plural, someOf } from "../../util/text.js";
import { oneLine, terminal } from "../output/terminal.js";
import { type ExitCode, type StoreOptions, withStore } from "../store.js";

const summaryOf = ({ buckets, entries, blobs, log_parts }: BackupTotals): string =>
  `${plural(entries, "value")} in ${plural(buckets, "bucket")}, ${plural(blobs, "blob")} and ${plural(log_parts, "log part")}`;

export function backupCommand(file: string, options: StoreOptions): Promise<ExitCode> {
  if (file === "-" && process.stdout.isTTY)
    throw new UsageError("a backup is not text; give a file, or pipe it to a program");
  // Exiting runs the `exit` listener that removes the half-written file.
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(130));
  return withStore(options, false, async (app) => {
    const {
      totals,
      foreign,
      problems: faults,
      earlier,
    } = await (file === "-" ? streamBackup(process.stdout, app) : writeBackup(file, app));
    if (file === "-") terminal.note(`backed up ${summaryOf(totals)}`);
    else if (options.json) terminal.json({ file, ...totals, left_out: faults.length > 0 ? faults : undefined });
    else terminal.print(`${oneLine(file)}: ${summaryOf(totals)}`);
    if (foreign.length > 0)
      terminal.warn(
        `buckets that freshet did not make are left out: ${someOf(foreign, 8)}; "nats stream backup" copies one`,
      );
    if (faults.length === 0) return 0;
    for (const fault of faults) terminal.warn(describeBlobProblem(fault));
    if (earlier) terminal.note(`an earlier backup, which may have them, is kept as ${oneLine(earlier)}`);
    terminal.error(`the backup has all but ${plural(faults.length, "blob")}; ${blobRepairHint}`);
    return 1;
  });
}

export async function restoreCommand(
  file: string,
  options: StoreOptions & { readonly keepTokens?: boolean },
): Promise<ExitCode> {
  if (file === "-") throw new UsageError("restore checks the whole backup before it writes, so it needs a file");
  const checked = new BackupReader(file);
  const mark = { backup: await checked.verify(), file: resolve(file) };
  const { totals, header } = checked;
  const use: Parameters<typeof withStore<ExitCode>>[2] = async (app) => {
    const store = app.records.location;
    const content = new BackupReader(file).piecesOf(mark.backup);
    const { wasResumed, expiredTokens } = await restore(app, processLocation(), mark, content, {
      highestRevision: checked.revision,
      keepsTokens: options.keepTokens === true,
    });
    if (wasResumed) terminal.note("this finished a restore that was cut off");
    if (expiredTokens > 0)
      terminal.note(
        `any token may have been revoked since the backup, so this has expired ${plural(expiredTokens, "token")}; "freshet token create" makes new ones`,
      );
    if (options.json) terminal.json({ store, made_at: header?.made_at, ...totals });
    else terminal.print(oneLine(`${store}: ${summaryOf(totals)}, as of ${header?.made_at}`));
    return 0;
  };
  return withStore(options, true, use, { isRestoring: true });
}
