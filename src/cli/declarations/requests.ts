import { limits } from "../../core/limits.js";
import { type Kit, partitionHelp, waitHelp } from "../command.js";
import { keyOption, partition, repeated, tagOption, varOption, wholeNumber } from "../options.js";

const requests = () => import("../requests.js");

export function addRequests(kit: Kit): void {
  const { finish } = kit;
  kit
    .graphCommand(
      "start",
      "Start runs of a published graph, for a daemon to make",
      "sales latest",
      "sales 2026-09-14 2026-09-15",
    )
    .argument("<partition...>", partitionHelp, (text: string, earlier?: string[]) => repeated(partition(text), earlier))
    .addOption(keyOption())
    .addOption(varOption())
    .option("--stale", "bring the runs that exist up to date, too")
    .option("--wait", waitHelp)
    .action(async (graph, keys, options) => finish(await (await requests()).startCommand(graph, keys, options)));

  kit
    .storeCommand(
      "backfill",
      "Have a daemon make the missing and cancelled runs of a range; or list or cancel backfills",
      "sales --from 2026-01-01 --to latest --wait",
      "sales --from 2026-03 --to 2026-03 --all --dry-run",
      "list",
      "cancel 3fa85f64",
    )
    .usage("<graph> --from <partition> --to <partition> [options] | list | cancel <id>")
    .argument("<graph>", "the graph's name; or list, or cancel")
    .argument("[id]", "the backfill to cancel")
    .option("--from <partition>", "the first partition", partition)
    .option("--to <partition>", "the last partition", partition)
    .option("--stale", "also bring existing runs up to date: what is stale, failed, cancelled or missing")
    .option("--failed", "also make what failed again")
    .option("--all", "make every node of every run again")
    .option("--only <node>", "make this node and what it needs; may be repeated", repeated)
    .option("--rerun <node>", "make this node and its dependents again; may be repeated", repeated)
    .addOption(tagOption("make the nodes with this tag, and what they need"))
    .addOption(keyOption())
    .addOption(varOption())
    .option("--max-active <n>", "runs at a time (default: enough to fill the slots)", wholeNumber(1, limits.activeRuns))
    .option("--newest-first", "start from the end of the range")
    .option("--dry-run", "list what it would make, and make nothing")
    .option("--wait", "show its progress until it has settled")
    .action(async (graph, id, options) =>
      finish(await (await import("../commands/backfill.js")).backfillCommand(graph, id, options)),
    );

  kit
    .runCommand("rerun", "Have a node made again", "sales 2026-09-15 totals")
    .argument("<node>", "the node's name")
    .addOption(varOption())
    .option("--latest", "move the run to the published definition (default: keep its own, except under dev)")
    .option("--no-latest", "keep the run's own definition, under dev too")
    .option("--wait", waitHelp)
    .action(async (graph, key, node, options) =>
      finish(await (await requests()).rerunCommand(graph, key, node, options)),
    );

  kit
    .runCommand("cancel", "Cancel an active run, and stop its tasks", "sales 2026-09-15")
    .option("--wait", waitHelp)
    .action(async (graph, key, options) => finish(await (await requests()).cancelCommand(graph, key, options)));

  kit
    .runCommand("approve", "Let a state_key node that waits go on", "mailing 2026W38 approved")
    .argument("<node>", "the node's name")
    .option("--value <json>", "the key's value, and so the node's output (default: who approved)")
    .action(async (graph, key, node, options) =>
      finish(await (await requests()).approveCommand(graph, key, node, options)),
    );

  kit
    .runCommand("reject", "Fail a state_key node that waits", 'mailing 2026W38 approved --reason "totals are off"')
    .argument("<node>", "the node's name")
    .option("--reason <text>", "why, for the node's error")
    .action(async (graph, key, node, options) =>
      finish(await (await requests()).rejectCommand(graph, key, node, options)),
    );

  kit
    .graphCommand(
      "mark",
      "Record success without running anything",
      `sales 2026-09-15 orders --output '{"rows": 12}'`,
      "sales --from 2020-01-01 --to 2025-12-31",
    )
    .argument("[partition]", `${partitionHelp}; left out with --from and --to`)
    .argument("[node]", "the node's name (default: all that have not succeeded)")
    .addOption(keyOption())
    .option("--output <json>", "the output to record (default: null)")
    .option("--from <partition>", "the first partition of a range", partition)
    .option("--to <partition>", "the last partition of a range", partition)
    .action(async (graph, key, node, options) =>
      finish(await (await requests()).markCommand(graph, key, node, options)),
    );

  kit
    .runCommand("forget", "Remove a settled run and all its records", "sales 2026-09-15 --yes")
    .option("-y, --yes", "do not ask first")
    .action(async (graph, key, options) =>
      finish(await (await import("../commands/forget.js")).forgetCommand(graph, key, options)),
    );

  for (const [verb, description] of [
    ["pause", "Stop a graph's schedule from firing"],
    ["resume", "Let a paused schedule fire again"],
  ] as const) {
    kit
      .graphCommand(verb, description, "sales")
      .action(async (graph, options) =>
        finish(await (await import("../commands/pause.js")).switchCommand(verb, graph, options)),
      );
  }
}
