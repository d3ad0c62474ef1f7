// Finds the State keys that a run's gates wait for. A gate is a `state_key` node.

import type { Node } from "../../core/graph/graph.js";
import { renderParams } from "../../core/graph/operators.js";
import type { StateKey } from "../../core/records/records.js";
import type { RunView } from "../../core/runs/run-view.js";
import { Inputs } from "../../core/templates/scope.js";
import { StoreError } from "../../storage/store.js";
import { TaskError } from "../../util/errors.js";
import type { AppContext } from "../context.js";

export const isSameKey = (a: StateKey | undefined, b: StateKey | undefined): boolean =>
  a !== undefined && a.bucket === b?.bucket && a.key === b.key;

/** Returns the State key of a gate, or undefined if it depends on values that only the task will know. */
export function gateKey({ platform }: AppContext, view: RunView, node: Node): StateKey | undefined {
  const taskState = view.openTaskStateOf(node);
  if (taskState?.state === "waiting" && taskState.wake) return taskState.wake;
  const task = { node: node.name, rerun: view.rerunCountOf(node), attempt: 1, inputs: new Inputs([]) };
  try {
    const params = renderParams(node.params, {
      ...task,
      run: view.ref,
      dirs: { dir: "/", work: "/" },
      env: platform.env,
    });
    return params.operator === "state_key" ? { bucket: params.state.replace(".", "_"), key: params.key } : undefined;
  } catch (error) {
    if (error instanceof TaskError) return undefined;
    throw error;
  }
}

/** Returns the gates whose State key is not known to have a value, assuming that `given` has one. */
export async function closedGates(app: AppContext, view: RunView, given?: StateKey): Promise<Set<Node>> {
  const closed = new Set<Node>();
  const hasValue = ({ bucket, key }: StateKey): Promise<unknown> =>
    app.records
      .stateBucket(bucket)
      .get(key)
      .catch((error) => (error instanceof StoreError ? undefined : Promise.reject(error)));
  for (const node of view.graph.nodes) {
    if (node.params.operator !== "state_key") continue;
    const key = gateKey(app, view, node);
    if (!key || !(isSameKey(key, given) || (await hasValue(key)))) closed.add(node);
  }
  return closed;
}
