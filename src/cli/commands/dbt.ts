import { writeFileSync } from "node:fs";
import { InvalidArgumentError } from "commander";
import { warnedStatus } from "../../dbt/import/command-line.js";
import { type DbtTaskResult, runDbtTask } from "../../dbt/task/task.js";
import { UserError } from "../../util/errors.js";
import { defineCommand, jsonUsage } from "../command.js";
import { pairs } from "../options.js";
import { terminal } from "../output/terminal.js";

function ids(text: string): string[] {
  try {
    return text.split(",").filter(Boolean).map(decodeURIComponent);
  } catch {
    throw new InvalidArgumentError("Write % as %25.");
  }
}

export default defineCommand({
  details: "freshet import dbt writes these calls into the graph, so you rarely type one.",
  examples: ["--one-writer -- build --select orders"],
  usage: () =>
    jsonUsage()
      .argument("<argument...>", "dbt's own arguments, after --")
      .option("--one-writer", "wait until no other call with this flag is running in the project")
      .option(
        "--expect <name=id>",
        "fail unless dbt runs this dbt node, and output its result (repeatable)",
        pairs("NAME=ID"),
      )
      .option("--by-name", "output the expected results as an object, by name")
      .option("--fail-on-warn", "exit with 1 if a test warns, and with 2 for any other failure")
      .option(
        "--parents <ids>",
        "fail if the expected node depends on anything but these nodes and their ancestors",
        ids,
      )
      .option("--absent <ids>", "fail if any of these nodes is enabled", ids)
      .option("--optional <ids>", "succeed even if these expected nodes are disabled", ids)
      .option("--within <selector>", "narrow dbt's --select to what also matches this selector")
      .option("--batches <start/end>", "the time range that microbatch models process, in UTC"),
  async run(args, flags) {
    const { oneWriter = false, expect = new Map(), byName = false, failOnWarn = false, batches } = flags;
    // With --fail-on-warn, the exit status distinguishes an error from a warning.
    const failed = failOnWarn ? 2 : 1;
    const result = await runDbtTask(
      { ...flags, args, oneWriter, expected: expect, byName, failsOnWarn: failOnWarn, batches },
      () => terminal.note("waiting for another dbt, since the warehouse has one writer"),
    ).catch((error): DbtTaskResult => {
      if (error instanceof UserError) return { error: error.message, kind: "error" };
      throw error;
    });
    if ("error" in result) {
      terminal.error(result.error);
      if (result.kind === "transient") return 75;
      return result.kind === "warning" ? warnedStatus : failed;
    }
    const file = process.env.FRESHET_OUTPUT;
    if (file) writeFileSync(file, JSON.stringify(result.output));
    else terminal.jsonText(JSON.stringify(result.output));
    return 0;
  },
});
