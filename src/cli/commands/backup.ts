import { resolve } from "node:path";
import { faultText, mendingBlobs } from "../../control/blob-audit.js";
import { restore } from "../../control/restore.js";
import { UsageError } from "../../model/errors.js";
import { plural, someOf } from "../../model/text.js";
import { BackupReader, streamBackup, writeBackup } from "../../runtime/backup-file.js";
import type { Totals } from "../../runtime/backup-format.js";
import { whereabouts } from "../../system/processes.js";
import { type Exit, type StoreOptions, withStore } from "../session.js";
import { oneLine, terminal } from "../terminal.js";

const summaryOf = ({ buckets, entries, blobs, log_parts }: Totals): string =>
  `${plural(entries, "value")} in ${plural(buckets, "bucket")}, ${plural(blobs, "blob")} and ${plural(log_parts, "log part")}`;

export function backupCommand(file: string, options: StoreOptions): Promise<Exit> {
  if (file === "-" && process.stdout.isTTY)
    throw new UsageError("a backup is not text; give a file, or pipe it to a program");
  // Exiting runs the `exit` listener that removes the half-written file.
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(130));
  return withStore(options, false, async (control) => {
    const { totals, foreign, faults, earlier } = await (file === "-"
      ? streamBackup(process.stdout, control)
      : writeBackup(file, control));
    if (file === "-") terminal.note(`backed up ${summaryOf(totals)}`);
    else if (options.json) terminal.json({ file, ...totals, left_out: faults.length > 0 ? faults : undefined });
    else terminal.print(`${oneLine(file)}: ${summaryOf(totals)}`);
    if (foreign.length > 0)
      terminal.warn(
        `buckets that freshet did not make are left out: ${someOf(foreign, 8)}; "nats stream backup" copies one`,
      );
    if (faults.length === 0) return 0;
    for (const fault of faults) terminal.warn(faultText(fault));
    if (earlier) terminal.note(`an earlier backup, which may have them, is kept as ${oneLine(earlier)}`);
    terminal.error(`the backup has all but ${plural(faults.length, "blob")}; ${mendingBlobs}`);
    return 1;
  });
}

export async function restoreCommand(
  file: string,
  options: StoreOptions & { readonly keepTokens?: boolean },
): Promise<Exit> {
  if (file === "-") throw new UsageError("restore checks the whole backup before it writes, so it needs a file");
  const checked = new BackupReader(file);
  const mark = { backup: await checked.verify(), file: resolve(file) };
  const { totals, header } = checked;
  const use: Parameters<typeof withStore<Exit>>[2] = async (control) => {
    const store = control.records.location;
    const content = new BackupReader(file).piecesOf(mark.backup);
    const { wasResumed, expiredTokens } = await restore(control, whereabouts(), mark, content, {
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
