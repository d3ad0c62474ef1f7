// Looks up the values of template references for one task.

import { TaskError } from "../../util/errors.js";
import {
  canonicalJson,
  type Json,
  jsonArray,
  jsonChild,
  jsonMembers,
  jsonObject,
  jsonOf,
  unquoteJson,
} from "../../util/json/text.js";
import { clauses, didYouMean, quote, someOf } from "../../util/text.js";
import { formatTime } from "../../util/time/duration.js";
import { taskFolder } from "../branches/places.js";
import type { Node } from "../graph/graph.js";
import { partitionItemOf } from "../partitions/key-list.js";
import type { Bounds } from "../partitions/partition.js";
import { partitionKeyOf } from "../partitions/partition-keys.js";
import type { Environment } from "../platform.js";
import type { Directories } from "../records/records.js";
import { withoutFoundRows } from "../runs/found-rows.js";
import { idempotencyKey, safePartition, taskId } from "../runs/ids.js";
import type { RunRef, Upstream } from "../runs/task.js";
import type { PlainReference, Reference, Template } from "./parse.js";

/** A task's upstreams, with their outputs loaded. The members of a node share one instance. */
export class Inputs {
  private byNode: ReadonlyMap<string, Upstream> | undefined;
  private selected: Map<string, Json> | undefined;
  private whole: Json | undefined;

  /** `tablePaths` has the file that a template gets in place of each table's description. */
  constructor(
    readonly upstreams: readonly Upstream[],
    readonly tablePaths?: ReadonlyMap<Json, string>,
  ) {}

  /** An object from upstream name to output. */
  get json(): Json {
    this.whole ??= jsonObject(this.upstreams.flatMap(({ node, output }) => (output ? [[node, output] as const] : [])));
    return this.whole;
  }

  select(reference: Reference, node: string, path: readonly string[]): Json {
    this.byNode ??= new Map(this.upstreams.map((upstream) => [upstream.node, upstream]));
    this.selected ??= new Map();
    const upstream = this.byNode.get(node);
    if (!upstream?.output) {
      const why = upstream
        ? `it ${upstream.skipped ? "was skipped" : upstream.status === "failed" ? "failed" : "was cancelled"}`
        : "it had not run";
      throw referenceError(reference, `${node} has no output, since ${why}`);
    }
    const value = this.selected.get(reference.text) ?? descend(reference, upstream.output, path);
    this.selected.set(reference.text, value);
    return value;
  }
}

export interface TemplateScope {
  readonly node: Pick<Node, "name" | "id">;
  readonly member?: number;
  readonly run: RunRef;
  readonly dirs: Directories;
  readonly env: Environment;
  readonly rerun: number;
  readonly attempt: number;
  readonly inputs: Inputs;
  readonly item?: Json;
}

/** A reference's value, which must be escaped for its position. */
export interface TemplateValue {
  readonly reference: Reference;
  readonly text: string;
}

/** The template's own text, or a value. */
export type TemplatePiece = string | TemplateValue;

export function referenceError(reference: Reference, problem: string): TaskError {
  return new TaskError(`{{ ${reference.text} }}: ${problem}`);
}

function describeMiss(value: Json, part: string): string {
  if (value[0] === "[") return `the array there has no item ${quote(part)}`;
  if (value[0] !== "{") return `${value[0] === '"' ? "a string" : value} has no part ${quote(part)}`;
  const names = Array.from(jsonMembers(value), ([name]) => name);
  const others = names.length > 0 ? `the keys are ${someOf(names.map(quote), 8)}` : "the object is empty";
  return clauses(`there is no key ${quote(part)}`, didYouMean(part, names) ?? others);
}

function descend(reference: Reference, root: Json, path: readonly string[]): Json {
  return path.reduce<Json>((value, part) => {
    const child = jsonChild(value, part);
    if (child === undefined) throw referenceError(reference, describeMiss(value, part));
    return child;
  }, root);
}

function runSummaryJson({ run, node, inputs }: TemplateScope): Json {
  const upstreams = inputs.upstreams.map(({ node, status, error, skipped }): [string, Json] => [
    node,
    JSON.stringify({ error: error && withoutFoundRows(error), status: skipped ? "skipped" : status }) as Json,
  ]);
  return jsonObject([
    ["graph", jsonOf(run.graph)],
    ["node", jsonOf(node.name)],
    ["partition", jsonOf(run.partition)],
    ["upstreams", jsonObject(upstreams)],
  ]);
}

function plainValue(reference: Reference, name: PlainReference, scope: TemplateScope): Json {
  const { run, node, member, rerun } = scope;
  const bounds = (): Bounds => {
    if (run.bounds) return run.bounds;
    throw referenceError(
      reference,
      `the partition ${quote(run.partition)} is not a time of this graph, so it has no bounds`,
    );
  };
  switch (name) {
    case "partition":
      return jsonOf(safePartition(run.partition));
    case "partition.start":
      return jsonOf(formatTime(bounds().start_ms));
    case "partition.end":
      return jsonOf(formatTime(bounds().end_ms));
    case "partition.date":
      return jsonOf(bounds().date);
    case "partition.by": {
      const key = partitionKeyOf(run.partition);
      if (key === undefined) throw referenceError(reference, `the partition ${quote(run.partition)} has no key`);
      return jsonOf(key);
    }
    case "partitions":
      return jsonArray((run.partitions ?? [run]).map(({ partition }) => jsonOf(safePartition(partition))));
    case "run.id":
      return jsonOf(taskId(run.graph, run.partition, node.name, rerun));
    case "run.summary":
      return runSummaryJson(scope);
    case "run.attempt":
      return jsonOf(scope.attempt);
    case "run.key":
      return jsonOf(idempotencyKey(run.id, node.id, member, rerun));
    case "graph.dir":
      return jsonOf(scope.dirs.dir);
    case "graph.work":
      return jsonOf(taskFolder(scope.dirs));
  }
}

export function valueOfReference(reference: Reference, scope: TemplateScope): Json {
  const { source } = reference;
  switch (source.kind) {
    case "plain":
      return plainValue(reference, source.name, scope);
    case "var": {
      const value = scope.run.vars?.[source.name];
      if (value === undefined) throw referenceError(reference, "this run has no such variable");
      return descend(reference, canonicalJson(JSON.stringify(value)), source.path);
    }
    case "upstream":
      return scope.inputs.select(reference, source.node, source.path);
    case "item":
      if (scope.item === undefined) throw referenceError(reference, "this task has no item");
      return descend(reference, scope.item, source.path);
    case "partition_item": {
      const item = partitionItemOf(scope.run.partition, scope.run.item);
      if (item === undefined) throw referenceError(reference, `the partition ${quote(scope.run.partition)} has no key`);
      return descend(reference, item, source.path);
    }
    case "env": {
      const value = Object.hasOwn(scope.env, source.name) ? scope.env[source.name] : undefined;
      if (value === undefined)
        throw referenceError(reference, `the variable ${source.name} is not set; export it first`);
      return jsonOf(value);
    }
  }
}

/** Replaces each reference with its value. @throws TaskError if a reference has none. */
export function resolveTemplate(template: Template, scope: TemplateScope): TemplatePiece[] {
  return template.map((part) => {
    if (typeof part === "string") return part;
    const value = valueOfReference(part, scope);
    const text = part.json ? value : (scope.inputs.tablePaths?.get(value) ?? unquoteJson(value));
    return part.raw ? text : { reference: part, text };
  });
}

export const isFromEnv = ({ reference }: TemplateValue): boolean => reference.text.startsWith("env.");

export const isPartitionKeyValue = ({ reference }: TemplateValue): boolean => reference.text === "partition.by";

export function plainText(pieces: readonly TemplatePiece[]): string {
  return pieces.map((piece) => (typeof piece === "string" ? piece : piece.text)).join("");
}

/** Allows only harmless characters, where nothing can be escaped. The error omits the value, which may be secret. */
export function requirePlain({ reference, text }: TemplateValue, position: string, wayOut: string): string {
  if (/^[A-Za-z0-9_.:-]*$/.test(text)) return text;
  throw referenceError(reference, `in ${position} a value may hold only letters, digits and _ . : -; ${wayOut}`);
}

/** Sorts upstreams by name. The order of edges is not in a fingerprint, so a function must not be able to see it. */
export const sortUpstreams = (upstreams: readonly Upstream[]): readonly Upstream[] =>
  upstreams.length < 2 ? upstreams : upstreams.toSorted((a, b) => (a.node < b.node ? -1 : 1));
