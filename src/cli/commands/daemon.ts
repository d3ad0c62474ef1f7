import { Option } from "commander";
import type { Cancel } from "../../core/platform.js";
import { type OnceEnding, OnceTally } from "../../daemon/once-summary.js";
import type { AppContext } from "../../features/context.js";
import { FullStoreRetention } from "../../features/retention/retention.js";
import { processLocation } from "../../platform/processes.js";
import { startDaemon } from "../../runtime/daemon.js";
import type { OnError } from "../../util/async/background.js";
import { UsageError } from "../../util/errors.js";
import type { Logger } from "../../util/logger.js";
import { dayMs } from "../../util/time/zones.js";
import { defineCommand, type ExitCode, type FlagsOf } from "../command.js";
import { concurrencyOption, duration, slotsOf, swaleHelp, wholeNumber } from "../options.js";
import { reportOnce } from "../service/once-report.js";
import { runService, type StartService, serviceUsage } from "../service/service.js";
import { listenOption, publicUrlOption, startWeb, webAddress } from "../service/web-server.js";
import { storeOf } from "../store.js";

export const daemonUsage = () =>
  serviceUsage()
    .addOption(concurrencyOption())
    .addOption(listenOption())
    .addOption(publicUrlOption())
    .option("--retention <duration>", "delete runs this long after they finish (default: keep them)", duration)
    .addOption(
      new Option("--log-retention <duration>", "delete logs older than this")
        .argParser(duration)
        .default(90 * dayMs, "90d"),
    )
    .option("--no-worker", "run no tasks in this process")
    .option("--no-web", "do not serve the web UI and the HTTP API")
    .option("--sync-interval <seconds>", swaleHelp, wholeNumber(0));

/** What `dev` does differently from `daemon`. */
interface DaemonVariant {
  readonly role: "daemon" | "dev";
  readonly runsSchedules: boolean;
  /** Set for `--once`. It receives the log, and is called when the work is done. */
  readonly once?: { tallied(log: Logger): Logger; onDone(ending: OnceEnding): void };
  /** Returns the context to serve, if that may be a branch and not production. */
  choose?(app: AppContext, log: Logger): Promise<AppContext>;
  /** Runs before the daemon starts. Returns a function to call before it stops. */
  prepare?(app: AppContext, log: Logger, onError: OnError): Promise<Cancel>;
}

export function runDaemon(flags: FlagsOf<typeof daemonUsage>, { once, ...variant }: DaemonVariant): Promise<ExitCode> {
  const start: StartService = async (opened) => {
    const service = { ...opened, app: (await variant.choose?.(opened.app, opened.log)) ?? opened.app };
    const { app, runtime, shutdown } = service;
    const log = once?.tallied(service.log) ?? service.log;
    const retention = { retentionMs: flags.retention, logRetentionMs: flags.logRetention };
    // Start this before the first write, which would block on a full store.
    const fullStore = new FullStoreRetention({
      ...app,
      ...retention,
      where: processLocation(),
      log,
      onError: shutdown.fail,
    });
    if (!app.records.branch) service.onFull.push(fullStore.storeIsFull);
    service.closers.push(() => fullStore.stop());
    const finish = await variant.prepare?.(app, log, shutdown.fail);
    if (finish) service.closers.push(finish);
    const listening = flags.web ? await startWeb(flags, service, true) : undefined;
    const onDone = (ending: OnceEnding): void => {
      once?.onDone(ending);
      runtime.sendLineage().then(() => shutdown.finish(), shutdown.fail);
    };
    if (!flags.worker && !app.records.store.queue)
      log("warn", "no_worker", "with --no-worker, this daemon starts runs but executes none of their tasks");
    const daemon = await startDaemon(app, runtime, {
      ...variant,
      runsSchedules: variant.runsSchedules && !app.records.branch,
      slots: flags.worker ? slotsOf(flags) : undefined,
      workDir: flags.workDir,
      ...retention,
      page: () => flags.publicUrl?.[0]?.href ?? listening?.(),
      onDone: once && onDone,
      log,
      onError: shutdown.fail,
    });
    return {
      stop(...deadlines) {
        finish?.();
        return daemon.stop(...deadlines);
      },
    };
  };
  return runService(flags, start, flags.web ? webAddress(flags) : undefined);
}

const usage = () =>
  daemonUsage().option("--once", "do what is due since the last start, print a summary and exit; serves no web UI");

async function runOnce(flags: FlagsOf<typeof usage>): Promise<ExitCode> {
  if (flags.listen) throw new UsageError('--once serves no web UI, so it takes no --listen; "freshet web" serves it');
  if (!flags.worker && storeOf(flags).kind !== "nats")
    throw new UsageError(
      "with --no-worker, --once could run no task, since only a NATS store has workers; drop one of the two",
    );
  const tally = new OnceTally();
  let ending: OnceEnding = { outcome: "interrupted" };
  const onDone = (given: OnceEnding): void => {
    ending = given;
  };
  const once = { tallied: (log: Logger) => tally.counting(log), onDone };
  const exit = await runDaemon({ ...flags, web: false }, { role: "daemon", runsSchedules: true, once });
  // After an error of the process itself, the last line of the log says it all.
  return exit || reportOnce(tally.summary(ending), flags);
}

export default defineCommand({
  examples: ["", "--pool warehouse=2 --retention 400d", "--once"],
  usage,
  run: (flags) => (flags.once ? runOnce(flags) : runDaemon(flags, { role: "daemon", runsSchedules: true })),
});
