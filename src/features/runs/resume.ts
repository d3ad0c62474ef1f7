import type { RunName, RunRecord } from "../../core/records/records.js";
import { isScript } from "../../definition/definition.js";

/** Returns the arguments of the `freshet run` command that resumes a run. The second one is the file. */
export function resumeArgs({ graph, partition }: RunName, { file = "FILE", only = [] }: RunRecord): string[] {
  // A script may define several graphs.
  const pick = isScript(file) ? ["--graph", graph] : [];
  return ["run", file, ...pick, "--partition", partition, ...only.flatMap((node) => ["--only", node])];
}
