// Finds the State keys that a run's gates wait for. A gate is a `state_key` node.
import { TaskError } from "../model/errors.js";
import type { Node } from "../model/graph.js";
import type { StateKey } from "../model/records.js";
import { renderParams } from "../model/render.js";
import type { RunView } from "../model/run-view.js";
import { Inputs } from "../model/scope.js";
import { StoreError } from "../store/store.js";
import type { Control } from "./control.js";

export const isSameKey = (a: StateKey | undefined, b: StateKey | undefined): boolean =>
  a !== undefined && a.bucket === b?.bucket && a.key === b.key;

/** Returns the State key of a gate, or undefined if it depends on values that only the task will know. */
export function gateKey({ world }: Control, view: RunView, node: Node): StateKey | undefined {
  const claim = view.openClaimOf(node);
  if (claim?.state === "waiting" && claim.wake) return claim.wake;
  const task = { node: node.name, rerun: view.countOf(node), attempt: 1, inputs: new Inputs([]) };
  try {
    const params = renderParams(node.params, {
      ...task,
      run: view.ref,
      places: { dir: "/", work: "/" },
      env: world.env,
    });
    return params.operator === "state_key" ? { bucket: params.state.replace(".", "_"), key: params.key } : undefined;
  } catch (error) {
    if (error instanceof TaskError) return undefined;
    throw error;
  }
}

/** Returns the gates whose State key is not known to have a value, assuming that `given` has one. */
export async function closedGates(control: Control, view: RunView, given?: StateKey): Promise<Set<Node>> {
  const closed = new Set<Node>();
  const hasValue = ({ bucket, key }: StateKey): Promise<unknown> =>
    control.records
      .stateBucket(bucket)
      .get(key)
      .catch((error) => (error instanceof StoreError ? undefined : Promise.reject(error)));
  for (const node of view.graph.nodes) {
    if (node.params.operator !== "state_key") continue;
    const key = gateKey(control, view, node);
    if (!key || !(isSameKey(key, given) || (await hasValue(key)))) closed.add(node);
  }
  return closed;
}
