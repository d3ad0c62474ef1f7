import type { BackfillRecord } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import type { BackfillStatus } from "../../core/statuses.js";
import { workingDaemon } from "../../engine/coordination/lease-holders.js";
import { definitionOf } from "../../engine/sources/producers.js";
import { backfillStatus } from "../../features/backfills/status.js";
import type { AppContext } from "../../features/context.js";
import { ownPastBlocker } from "../../features/triggers/source-status.js";
import { UserError } from "../../util/errors.js";
import { formatDuration } from "../../util/time/duration.js";
import type { ExitCode } from "../command.js";
import { flagWords } from "../options.js";
import { commandLine, type StoreOptions } from "../store.js";
import { progressBar, styleOf } from "./table.js";
import { terminal } from "./terminal.js";

const frameMs = 250;
const lineMs = 10_000;
/** How many recent changes the estimate uses, so that it forgets time spent without a daemon. */
const samplesKept = 50;

const finishedCount = ({ complete, failed, cancelled }: BackfillStatus): number => complete + failed + cancelled;

class Progress {
  private readonly samples = [{ atMs: performance.now(), done: 0 }];
  private isDrawn = false;

  private status: BackfillStatus | undefined;

  update(status: BackfillStatus): void {
    this.status = status;
    const [atMs, done] = [performance.now(), finishedCount(status)];
    const last = this.samples.at(-1);
    if (done === last?.done || (this.samples.length > 1 && atMs - (last?.atMs ?? 0) < frameMs)) return;
    if (this.samples.push({ atMs, done }) > samplesKept) this.samples.shift();
  }

  draw(hasDaemon: boolean): void {
    if (!this.status) return;
    const { total, failed, active } = this.status;
    const done = finishedCount(this.status);
    const facts = [
      `${done}/${total} runs`,
      failed > 0 && `${failed} failed`,
      `${active} active`,
      hasDaemon ? this.estimate(total - done) : "no daemon is up",
    ];
    const text = facts.filter(Boolean).join(", ");
    if (!process.stderr.isTTY) {
      terminal.printStderr(`backfill ${this.status.backfill}: ${text}`);
      return;
    }
    terminal.flush();
    const bar = progressBar(
      done / Math.max(1, total),
      (process.stderr.columns || 80) - text.length - 4,
      terminal.paintStderr,
    );
    process.stderr.write(`\r\x1b[?7l${bar} ${text}\x1b[K\x1b[?7h`);
    this.isDrawn = true;
  }

  erase(): void {
    if (this.isDrawn) process.stderr.write("\r\x1b[K");
    this.isDrawn = false;
  }

  private estimate(left: number): string | undefined {
    const [first, last] = [this.samples[0], this.samples.at(-1)];
    if (!first || !last || first === last) return undefined;
    const leftMs = (left * (last.atMs - first.atMs)) / (last.done - first.done) - (performance.now() - last.atMs);
    return `about ${formatDuration(Math.max(1, Math.round(leftMs / 1000)) * 1000)} left`;
  }
}

function printResult(id: string, record: BackfillRecord, options: StoreOptions): void {
  const status = backfillStatus(id, record);
  const { graph, from, to, state, complete, failed, cancelled, error } = status;
  const counts = [`${complete} complete`, failed > 0 && `${failed} failed`, cancelled > 0 && `${cancelled} cancelled`];
  const took = formatDuration((record.settled_at_ms ?? 0) - record.requested_at_ms);
  if (options.json) terminal.json(status);
  else
    terminal.print(
      `backfill ${id}: ${terminal.paint(styleOf(state), state)} after ${took}; ${counts.filter(Boolean).join(", ")}`,
    );
  if (error) terminal.error(`it stopped early: ${error}`);
  if (failed === 0) return;
  const flags = flagWords({ from, to, only: record.only, key: record.keys, retryFailed: true });
  const again = commandLine(options, "backfill", graph, ...flags);
  terminal.printStderr(
    `To see which failed:\n  ${again} --dry-run\nAfter publishing a fix, rerun what failed:\n  ${again}`,
  );
}

/** Returns why the backfill cannot continue, if its next run depends on an earlier partition that did not succeed. */
async function blockedReason(
  app: AppContext,
  { graph, open: [oldest], settled }: BackfillRecord,
): Promise<string | undefined> {
  const published = oldest && settled.failed + settled.cancelled > 0 && (await definitionOf(app.records, graph));
  return published ? ownPastBlocker(app, published, oldest) : undefined;
}

/** Shows progress until a backfill ends: a bar on a terminal, and otherwise a line every few seconds. */
export async function waitForBackfill(app: AppContext, id: string, options: StoreOptions): Promise<ExitCode> {
  const { records, platform } = app;
  const progress = new Progress();
  const stopWatching = new AbortController();
  let last: BackfillRecord | undefined;
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => stopWatching.abort());
  const watch = await records.backfills.watch(
    { pattern: storeKeys.backfill(id), from: "current", signal: stopWatching.signal },
    async (change) => {
      if (change.op === "delete") throw new UserError(`the backfill ${id} has finished, and retention has removed it`);
      last = change.value;
      progress.update(backfillStatus(id, last));
      if (last.state !== "active") return stopWatching.abort();
      const why = await blockedReason(app, last);
      if (why) throw new UserError(`${why}; the backfill ${id} continues once that is fixed and rerun`);
    },
  );
  const draw = async (): Promise<void> => {
    // The watch reports store errors, so they are ignored here.
    const daemon = await workingDaemon(records, platform).catch(() => undefined);
    if (!stopWatching.signal.aborted) progress.draw(daemon !== undefined);
  };
  const timer = setInterval(draw, process.stderr.isTTY ? frameMs : lineMs);
  terminal.live = progress;
  await watch.done.finally(() => clearInterval(timer));
  if (!last || last.state === "active") {
    terminal.note(`the backfill continues; to stop it:\n  ${commandLine(options, "backfill", "cancel", id)}`);
    return 130;
  }
  printResult(id, last, options);
  return last.state === "complete" ? 0 : 1;
}
