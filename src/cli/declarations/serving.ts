import { type Command, Option } from "commander";
import { limits } from "../../core/limits.js";
import { parseAddress, parsePublicUrl } from "../../http/address.js";
import { dayMs } from "../../util/time/zones.js";
import { fileHelp, forceHelp, type Kit, partitionHelp, takeAssetsHelp } from "../command.js";
import {
  duration,
  keyOption,
  partition,
  poolSlots,
  repeated,
  slots,
  tagOption,
  varOption,
  wholeNumber,
} from "../options.js";

const shareHelp = "let tasks inherit the credentials of a NATS store";

const withSlots = (command: Command, leastInPool: number): Command =>
  command
    .option("--concurrency <n>", "tasks at a time in each pool", slots, limits.defaultSlots)
    .option("--pool <name=n>", "tasks at a time in one pool; may be repeated", poolSlots(leastInPool))
    .option("--share-credentials", shareHelp);

const durationOption = (flags: string, help: string, ms: number, shown: string): Option =>
  new Option(flags, help).argParser(duration).default(ms, shown);

const withServiceFlags = (command: Command): Command =>
  command
    .option(
      "--work-dir <dir>",
      "give each graph a folder under this one as graph.work (default: where it was published)",
    )
    .addOption(durationOption("--grace <duration>", "how long running tasks get after SIGTERM", 30_000, "30s"));

const withWebFlags = (command: Command): Command =>
  command
    .option(
      "--listen <host:port>",
      "where to serve the page (default: FRESHET_LISTEN, else 127.0.0.1:4747)",
      parseAddress,
    )
    .option(
      "--public-url <url>",
      "the page's address behind a proxy or under another name; may be repeated",
      (text: string, earlier: readonly URL[] = []) => [...earlier, parsePublicUrl(text)],
    );

const withDaemonFlags = (command: Command): Command =>
  withWebFlags(withServiceFlags(withSlots(command, 0)))
    .option("--retention <duration>", "remove runs that settled this long ago (default: keep them)", duration)
    .addOption(durationOption("--log-retention <duration>", "remove logs of this age", 90 * dayMs, "90d"))
    .option("--no-worker", "run no tasks in this process")
    .option("--no-web", "serve no page")
    .option(
      "--sync-interval <seconds>",
      "accepted for swale's sake: a definition is adopted as it is published",
      wholeNumber(0),
    );

/** What `run`, `plan` and `accept` share. */
const withPartitionsAndNodes = (command: Command, verb: string): Command =>
  command
    .option("--graph <name>", "the graph, of a file that has several")
    .addOption(
      new Option("--partition <partition>", `${partitionHelp} (default: the latest that has ended)`)
        .argParser(partition)
        .conflicts(["from", "to"]),
    )
    .option("--from <partition>", "the first partition of a range", partition)
    .option("--to <partition>", "the last partition of a range", partition)
    .option("--only <node>", `${verb} this node and what it needs; may be repeated`, repeated)
    .addOption(tagOption(`${verb} the nodes with this tag, and what they need`))
    .addOption(keyOption());

const withSelection = (command: Command): Command =>
  withPartitionsAndNodes(command.argument("<file>", `a graph file: ${fileHelp}`), "make")
    .addOption(varOption())
    .option("--stale", "move the run to this file, and make what is stale, failed, cancelled or missing")
    .option("--retry-failed", "move the run to this file, and make what failed or was cancelled again")
    .option("--rerun <node>", "move the run to this file, and make this node and its dependents again", repeated)
    .option("--all", "move the run to this file, and make every node again");

export function addServing(kit: Kit): void {
  const { finish } = kit;
  const run = kit.storeCommand(
    "run",
    "Run a graph in the foreground, or resume its run",
    "graph.toml --partition 2026-09-15 --stale",
    "graph.toml --from 2026-09-01 --to 2026-09-15 --concurrency 8",
  );
  withSlots(withSelection(run), 1)
    .option("--take-assets", takeAssetsHelp)
    .option("--force", "run other code than is published, though a daemon serves the graph")
    .action(async (file, options) =>
      finish(await (await import("../run/run-partitions.js")).runCommand(file, options)),
    );

  withSelection(
    kit.storeCommand("plan", "List what run --stale would make, and why", "graph.toml --from 2026-09-01 --to latest"),
  ).action(async (file, options) => finish(await (await import("../commands/plan.js")).planCommand(file, options)));

  const accept = kit.storeCommand(
    "accept",
    "Declare that stale results are still right under today's code",
    "graph.toml --from 2026-01-01 --to latest --dry-run",
  );
  withPartitionsAndNodes(accept.argument("<file>", "a graph file, or the name of a published graph"), "accept")
    .option("--dry-run", "list what would be accepted, and change nothing")
    .action(async (file, options) =>
      finish(await (await import("../commands/accept.js")).acceptCommand(file, options)),
    );

  withDaemonFlags(
    kit.storeCommand(
      "daemon",
      "Fire the published schedules, make the runs and backfills, and serve the page",
      "",
      "--pool warehouse=2 --retention 400d",
    ),
  ).action(async (options) => finish(await (await import("../commands/daemon.js")).daemonCommand(options)));

  withServiceFlags(
    kit
      .storeCommand(
        "worker",
        "Run tasks for the daemons of a NATS store",
        "--store nats://host:4222 --concurrency 8",
        "--pool gpu=1 --work-dir /var/lib/freshet",
      )
      .option(
        "--concurrency <n>",
        `tasks at a time in each pool (default: ${limits.defaultSlots}, or only the pools of --pool)`,
        slots,
      )
      .option(
        "--pool <name=n>",
        "tasks at a time in one pool, or 0 to leave it to others; may be repeated",
        poolSlots(0),
      )
      .option("--share-credentials", shareHelp),
  ).action(async (options) => finish(await (await import("../commands/worker.js")).workerCommand(options)));

  withWebFlags(
    kit.storeCommand(
      "web",
      "Serve the page and the API, and nothing else",
      "",
      "--listen 0.0.0.0:4747 --public-url https://example.com/freshet",
    ),
  ).action(async (options) => finish(await (await import("../service/web-server.js")).webCommand(options)));

  withDaemonFlags(kit.storeCommand("dev", "Be a daemon that publishes files again as they change", "graph.ts"))
    .argument("<file...>", `graph files: ${fileHelp}`)
    .option("--schedules", "fire the schedules too")
    .option("--take-assets", takeAssetsHelp)
    .option("--force", `replace a graph that publish has published, ${forceHelp}`)
    .action(async (files, options) => finish(await (await import("../commands/dev.js")).devCommand(files, options)));
}
