import { isScript } from "../definition/definition.js";
import type { RunName, RunRecord } from "../model/records.js";

/** The words of the `run` command that takes up a run where it stands. The second is its file. */
export function resumeWords({ graph, partition }: RunName, { file = "FILE", only = [] }: RunRecord): string[] {
  // A script may have several graphs.
  const pick = isScript(file) ? ["--graph", graph] : [];
  return ["run", file, ...pick, "--partition", partition, ...only.flatMap((node) => ["--only", node])];
}
