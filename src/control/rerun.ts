import { unknownNode } from "../model/graph.js";
import { taskId } from "../model/ids.js";
import type { RunName } from "../model/records.js";
import { rerunRefusal, rerunScope } from "../model/reruns.js";

import type { Control } from "./control.js";
import { noSuchRun, readRun } from "./find.js";
import { OwnershipError, ownAssets } from "./owners.js";
import { changeRun, leaveReceipt, type Receipt, refuse } from "./verb.js";

/** Has a node made again, from the run's own definition. */
export async function rerun(control: Control, name: RunName, nodeName: string): Promise<Receipt> {
  const request = { kind: "rerun", graph: name.graph, partition: name.partition, node: nodeName } as const;
  for (;;) {
    const view = await readRun(control, name);
    if (!view) return refuse(control, request, await noSuchRun(control, name));
    const node = view.graph.byName.get(nodeName);
    if (!node) return refuse(control, request, unknownNode(view.graph, nodeName));
    const refusal = rerunRefusal(view, node);
    if (refusal) return refuse(control, request, refusal);
    try {
      await ownAssets(control, view.graph, false);
    } catch (error) {
      if (!(error instanceof OwnershipError)) throw error;
      return refuse(control, request, error.message);
    }
    const scope = rerunScope(node, view.stateOf(node) === "succeeded");
    const applied = await changeRun(
      control,
      view,
      { state: "active" },
      Array.from(scope, (each) => each.name),
    );
    if (!applied) continue;
    const run_id = taskId(name.graph, name.partition, node.name, view.countOf(node) + 1);
    return leaveReceipt(control, request, { kind: "rerun", run_id }, applied);
  }
}
