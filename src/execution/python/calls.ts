// Converts between an attempt and the messages of its Python call.

import { limits } from "../../core/limits.js";
import { partitionKeyOf } from "../../core/partitions/partition-keys.js";
import { safePartition } from "../../core/runs/ids.js";
import type { Attempt, AttemptResult, PythonTask } from "../../core/runs/task.js";
import { sortUpstreams } from "../../core/templates/scope.js";
import { canonicalJson, JsonError } from "../../util/json/text.js";
import { tooLarge } from "../output.js";
import { retryLaterResult } from "../retry-later.js";
import type { PythonCall, PythonResult, StateAnswer } from "./protocol.js";

/** Returns the call without its inputs. `output` is an operator's, to validate with the node's schema. */
export function callOf(attempt: Attempt, { graph }: Pick<PythonTask, "graph">, output: string | undefined): PythonCall {
  const { node, params, partition, bounds, vars, number, taskId, idempotencyKey, item } = attempt;
  const by = partitionKeyOf(partition);
  return {
    graph,
    node,
    function: params.operator === "python" ? params.function : undefined,
    partition: by === undefined ? partition : safePartition(partition),
    by,
    partitionItem: attempt.partitionItem,
    bounds,
    partitions: attempt.partitions?.map((each) => ({ ...each, partition: safePartition(each.partition) })),
    timezone: attempt.timezone,
    vars,
    attempt: number,
    taskId,
    idempotencyKey,
    item,
    output,
    tableStart: attempt.tableStart,
    isCheck: attempt.isCheck,
  };
}

export function inputsOf({ inputs, parts, aliases }: Attempt): Pick<PythonCall, "inputs" | "parts" | "aliases"> {
  const given = sortUpstreams(inputs.upstreams).flatMap(({ node, output }) =>
    output ? [[node, output] as const] : [],
  );
  return { inputs: given, parts, aliases };
}

/** Waits for the turn of a call of `ctx.throttle`. */
export async function answerThrottle({ throttle, log }: Attempt, id: number, pool: string): Promise<StateAnswer> {
  const error = await throttle.take(id, pool, log);
  return error === undefined ? { value: null } : { error, kind: "TaskError" };
}

export function resultOf(result: PythonResult): AttemptResult {
  if (result.kind === "failed") return result;
  if (result.kind === "later") return retryLaterResult(result.after, result.error, Date.now());
  if (result.kind === "too_large") return tooLarge("its result");
  try {
    // Python escapes all that is not ASCII, so only the canonical text has the size that counts.
    const output = canonicalJson(result.output);
    return Buffer.byteLength(output) > limits.outputBytes ? tooLarge("its result") : { ...result, output };
  } catch (error) {
    if (!(error instanceof JsonError)) throw error;
    return { kind: "failed", error: `its result: ${error.message}`, cause: "final" };
  }
}
