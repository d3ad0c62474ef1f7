// Runs the attempt of a node with the operator `sql`.

import type { ParamsOf } from "../../core/graph/operators.js";
import { isWholeDays } from "../../core/partitions/partition-keys.js";
import type { Clock } from "../../core/platform.js";
import { foundRowsError } from "../../core/runs/found-rows.js";
import { safePartition } from "../../core/runs/ids.js";
import type { Attempt, AttemptResult } from "../../core/runs/task.js";
import { combinedShape, mergeColumns } from "../../core/tables/combine.js";
import { type LocalTable, stagedMark, tablesOfAsset } from "../../core/tables/description.js";
import { tablePath } from "../../core/tables/ports.js";
import { StopController } from "../../util/async/stop-controller.js";
import { TaskError } from "../../util/errors.js";
import { type Json, jsonArray, jsonChild, jsonItems, jsonObject, jsonOf } from "../../util/json/text.js";
import { shorten } from "../../util/text.js";
import { permanent, transient } from "../output.js";
import { isTransient, type SqlClient } from "./client.js";
import type { QueryInput, QueryResult, SqlFailure } from "./protocol.js";

type SqlAttempt = Attempt<ParamsOf<"sql">>;

const cellCharacters = 40;

function outputNamed({ inputs, parts, aliases }: SqlAttempt, name: string): Json | undefined {
  const outputOf = (node: string | undefined) => inputs.upstreams.find((upstream) => upstream.node === node)?.output;
  const whole = outputOf(parts.find(([asset]) => asset === name)?.[1]);
  return whole ? jsonChild(whole, name) : (outputOf(aliases.find(([asset]) => asset === name)?.[1]) ?? outputOf(name));
}

/** @throws TaskError if the input is neither tables nor a list of objects. */
function inputNamed(attempt: SqlAttempt, name: string): QueryInput {
  const output = outputNamed(attempt, name) ?? ("null" as Json);
  const tables = tablesOfAsset<LocalTable>(output);
  const [first, second] = tables;
  if (first && !second) return { name, table: first };
  if (first) {
    const columns = mergeColumns(tables.map((table, at) => [`member ${at} of ${name}`, table]));
    return {
      name,
      table: { ...first, ...combinedShape(tables, columns), parts: tables.flatMap(({ parts }) => parts) },
    };
  }
  // A member that skipped is null.
  const items = (output[0] === "[" ? [...jsonItems(output)] : [output]).filter((item) => item !== "null");
  const isEmpty = attempt.inputs.upstreams.some(({ node, isSample }) => node === name && isSample);
  if (items.length > 0 && items.every((item) => item[0] === "{")) return { name, json: jsonArray(items), isEmpty };
  const what = items.length === 0 ? "has no rows, and so no columns" : "is not a table";
  throw new TaskError(`its input ${name} ${what}; let it be a table, or a list of objects`);
}

function describeFailure({ message, type, offset }: SqlFailure, { file, written }: SqlAttempt["params"]): string {
  const text = type === "Task" || type === "Process" ? message : `${type} error: ${message}`;
  if (offset === undefined) return text;
  const line = written.slice(0, offset).split("\n").length;
  return `${text}\n    at ${file === undefined ? `line ${line} of its query` : `${file}:${line}`}`;
}

function describeRows({ rows, sample }: NonNullable<QueryResult["found"]>, mask: SqlAttempt["mask"]): string {
  const cells = sample.map((row) => row.map((cell) => shorten(mask(cell).replace(/\s+/g, " "), cellCharacters)));
  const widths = cells[0]?.map((_, at) => Math.max(...cells.map((row) => row[at]?.length ?? 0))) ?? [];
  const lines = cells.map((row) =>
    row
      .map((cell, at) => cell.padEnd(widths[at] ?? 0))
      .join("  ")
      .trimEnd(),
  );
  return foundRowsError(rows, sample.length - 1, lines);
}

export async function runSql(attempt: SqlAttempt, client: SqlClient, clock: Clock): Promise<AttemptResult> {
  const { params, signal, cwd, timezone, isCheck } = attempt;
  const { query, bound: values, timeout, isOrdered, readsFiles } = params;
  const asJson = params.isJson && !isCheck ? { isOrdered } : undefined;
  const target = isCheck || asJson ? undefined : tablePath(attempt, 0);
  const inputs = params.inputs.map((name) => inputNamed(attempt, name));
  const stop = new StopController();
  const abort = (): void => stop.abort();
  signal.addEventListener("abort", abort);
  const cancelTimer = timeout && clock.after(timeout.ms, () => stop.abort("timeout"));
  attempt.throttle.started();
  const split = attempt.split && { ...attempt.split.plan, isUnordered: !isOrdered };
  const isOfDays = isWholeDays(attempt.partition);
  const request = { query, values, inputs, timezone, isOfDays, readsFiles, target, asJson, split };
  const answer = await client.request("query", request, cwd, stop);
  cancelTimer?.();
  signal.removeEventListener("abort", abort);
  if ("failure" in answer) {
    if (stop.reason === "timeout") return transient(`timed out after ${timeout?.text}`);
    return (isTransient(answer.failure) ? transient : permanent)(describeFailure(answer.failure, params));
  }
  const { accesses, datedBy, found, json, refused } = answer.value;
  if (refused) throw attempt.split?.refusal(refused);
  const trace = { accesses, datedBy };
  if (found && found.rows > 0)
    return { kind: "failed", error: describeRows(found, attempt.mask), cause: "final", trace };
  if (target === undefined) return { kind: "succeeded", output: json ?? jsonOf(true), trace };
  if (split) {
    const output = jsonObject(split.partitions.map(({ partition }, at) => [safePartition(partition), stagedMark(at)]));
    const tables = split.targets.map((path) => ({ path, isUnordered: !isOrdered, isSearched: true }));
    return { kind: "succeeded", output, tables, trace };
  }
  return { kind: "succeeded", output: stagedMark(0), tables: [{ path: target, isUnordered: !isOrdered }], trace };
}
