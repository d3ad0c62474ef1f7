import { isScript } from "../definition/definition.js";
import type { RunName, RunRecord } from "../model/records.js";

/** Returns the arguments of the `freshet run` command that resumes a run. The second one is the file. */
export function resumeWords({ graph, partition }: RunName, { file = "FILE", only = [] }: RunRecord): string[] {
  // A script may define several graphs.
  const pick = isScript(file) ? ["--graph", graph] : [];
  return ["run", file, ...pick, "--partition", partition, ...only.flatMap((node) => ["--only", node])];
}
