import { Option } from "commander";
import { withoutData } from "../../core/diffs/hiding.js";
import type { BranchDiff } from "../../core/diffs/report.js";
import { describeAsset, describeDiff, describeOutdated, downstreamOfAll } from "../../core/diffs/words.js";
import { diffBranch } from "../../features/diffs/diff.js";
import { defineCommand, storeUsage } from "../command.js";
import { jsonLinesOf } from "../diff/json-lines.js";
import { assetLines, downstreamLine, type Line, type Room, roomForAll, roomForOne } from "../diff/lines.js";
import { markdownOf } from "../diff/markdown.js";
import { terminal } from "../output/terminal.js";
import { withStore } from "../store.js";

const styles = { " ": undefined, "+": "green", "-": "red", "!": "yellow" } as const;

function printSection(heading: string, lines: readonly Line[]): void {
  terminal.print(heading);
  for (const { mark, text } of lines) terminal.print(terminal.paint(styles[mark], `${mark} ${text}`));
  terminal.print();
}

function printDiff(diff: BranchDiff, room: Room): void {
  for (const asset of diff.assets)
    printSection(`${terminal.paint("bold", asset.asset)}: ${describeAsset(asset)}`, assetLines(asset, room));
  const downstream = downstreamOfAll(diff.assets).map(downstreamLine);
  if (downstream.length > 0) printSection(terminal.paint("bold", "Downstream, in other graphs:"), downstream);
  terminal.print(describeDiff(diff));
}

export default defineCommand({
  details:
    "It compares each result of the branch with production's latest data in that partition. " +
    "Rows are compared in the columns that both tables have, and count as changed where unique names a key.",
  examples: ["fix-tax", "fix-tax totals", "fix-tax --markdown"],
  usage: () =>
    storeUsage()
      .argument("<branch>", "the branch's name")
      .argument("[asset]", "show only this asset, with all of its partitions and columns")
      .addOption(new Option("--markdown", "print a comment for a pull request").conflicts("json"))
      .option("--counts-only", "leave out rows, the values of outputs and the text of errors"),
  run: (branch, asset, flags) =>
    withStore(flags, async (app) => {
      const whole = await diffBranch(app, branch, { asset });
      const diff = flags.countsOnly ? withoutData(whole) : whole;
      const room = asset === undefined ? roomForAll : roomForOne;
      if (flags.json && diff.outdated > 0) terminal.warn(describeOutdated(diff.outdated));
      if (flags.json) for (const line of diff.assets.flatMap(jsonLinesOf)) terminal.json(line);
      else if (flags.markdown) terminal.print(markdownOf(diff, room));
      else printDiff(diff, room);
    }),
});
