import { normalizePartition } from "../../core/partitions/partition.js";
import { mark } from "../../features/runs/mark.js";
import { UsageError } from "../../util/errors.js";
import { jsonNull } from "../../util/json/text.js";
import { defineCommand, graphUsage } from "../command.js";
import { fromOption, keyOption, partitionHelp, toOption } from "../options.js";
import { warnIfMarkedEarly } from "../output/schedule-notes.js";
import { terminal } from "../output/terminal.js";
import { noteWhatIsNext, parseJsonFlag, printOutcome } from "../requests.js";
import { noteLatest, withStore } from "../store.js";

export default defineCommand({
  examples: ["sales 2026-09-15 orders --output '{\"rows\": 12}'", "sales --from 2020-01-01 --to 2025-12-31"],
  usage: () =>
    graphUsage()
      .argument("[partition]", `${partitionHelp}; omit it with --from and --to`)
      .argument("[node]", "the node's name (default: every node that has not succeeded)")
      .addOption(keyOption())
      .option("--output <json>", "the output to record (default: null)")
      .addOption(fromOption())
      .addOption(toOption()),
  // With a range, the first argument after the graph is the node.
  run(graph, first, second, flags) {
    const { from, to } = flags;
    if ((from === undefined) !== (to === undefined))
      throw new UsageError("a range needs both --from and --to; --to may be latest");
    const range = from !== undefined && to !== undefined ? { from, to } : undefined;
    const partitions = range ?? first;
    if (partitions === undefined || (range && second !== undefined)) {
      throw new UsageError("write mark GRAPH PARTITION [NODE], or mark GRAPH [NODE] --from P --to P");
    }
    if (typeof partitions === "string") normalizePartition(partitions);
    const [node, output] = [range ? first : second, parseJsonFlag("--output", flags.output) ?? jsonNull];
    return withStore(flags, async (app) => {
      const marked = await mark(app, { graph, partitions, node, output, keys: flags.key });
      const subject = range ? { from: marked.from, to: marked.to } : { partition: marked.from };
      if (!printOutcome(marked, { graph, ...subject, node }, flags)) return 1;
      if (!range) noteLatest(first ?? "", { graph, partition: marked.from });
      else terminal.note(`the range was ${marked.from} to ${marked.to}`);
      await warnIfMarkedEarly(app, graph, [marked.to]);
      await noteWhatIsNext(app, { graph, partition: marked.to }, flags);
      return 0;
    });
  },
});
