// Looks up the values of template references for one task.

import { formatTime } from "./duration.js";
import { TaskError } from "./errors.js";
import { idempotencyKey, safePartition, taskId } from "./ids.js";
import { canonicalJson, childOf, type Json, jsonObject, jsonOf, membersOf, textOf } from "./json.js";
import { keyOf } from "./keyed.js";
import type { TaskName } from "./keys.js";
import type { Bounds } from "./partition.js";
import type { Places } from "./records.js";
import type { RunRef, Upstream } from "./task.js";
import type { PlainReference, Reference, Template } from "./template.js";
import { clauses, didYouMean, quote, someOf } from "./text.js";
import type { Environment } from "./world.js";

/** A task's upstreams, with their outputs loaded. The members of a node share one instance. */
export class Inputs {
  private readonly byNode: ReadonlyMap<string, Upstream>;
  private readonly selected = new Map<string, Json>();
  private whole: Json | undefined;

  constructor(readonly upstreams: readonly Upstream[]) {
    this.byNode = new Map(upstreams.map((upstream) => [upstream.node, upstream]));
  }

  /** An object from upstream name to output. */
  get json(): Json {
    this.whole ??= jsonObject(this.upstreams.flatMap(({ node, output }) => (output ? [[node, output] as const] : [])));
    return this.whole;
  }

  select(reference: Reference, node: string, path: readonly string[]): Json {
    const upstream = this.byNode.get(node);
    if (!upstream?.output) {
      const why = upstream
        ? `it ${upstream.skipped ? "was skipped" : upstream.status === "failed" ? "failed" : "was cancelled"}`
        : "it had not run";
      throw unresolved(reference, `${node} has no output, since ${why}`);
    }
    const value = this.selected.get(reference.text) ?? descend(reference, upstream.output, path);
    this.selected.set(reference.text, value);
    return value;
  }
}

/** Everything that a task's templates can refer to. */
export interface Scope extends TaskName {
  readonly run: RunRef;
  readonly places: Places;
  readonly env: Environment;
  readonly rerun: number;
  readonly attempt: number;
  readonly inputs: Inputs;
  readonly item?: Json | undefined;
}

/** A reference's value, which must be escaped for its position. */
export interface Value {
  readonly reference: Reference;
  readonly text: string;
}

/** The template's own text, or a value. */
export type Piece = string | Value;

export function unresolved(reference: Reference, problem: string): TaskError {
  return new TaskError(`{{ ${reference.text} }}: ${problem}`);
}

function describeMiss(value: Json, part: string): string {
  if (value[0] === "[") return `the array there has no item ${quote(part)}`;
  if (value[0] !== "{") return `${value[0] === '"' ? "a string" : value} has no part ${quote(part)}`;
  const names = Array.from(membersOf(value), ([name]) => name);
  const others = names.length > 0 ? `the keys are ${someOf(names.map(quote), 8)}` : "the object is empty";
  return clauses(`there is no key ${quote(part)}`, didYouMean(part, names) ?? others);
}

function descend(reference: Reference, root: Json, path: readonly string[]): Json {
  return path.reduce<Json>((value, part) => {
    const child = childOf(value, part);
    if (child === undefined) throw unresolved(reference, describeMiss(value, part));
    return child;
  }, root);
}

function summaryOf({ run, node, inputs }: Scope): Json {
  const upstreams = inputs.upstreams.map(({ node, status, error, skipped }): [string, Json] => [
    node,
    JSON.stringify({ error, status: skipped ? "skipped" : status }) as Json,
  ]);
  return jsonObject([
    ["graph", jsonOf(run.graph)],
    ["node", jsonOf(node)],
    ["partition", jsonOf(run.partition)],
    ["upstreams", jsonObject(upstreams)],
  ]);
}

function plainValue(reference: Reference, name: PlainReference, scope: Scope): Json {
  const { run, node, member, rerun } = scope;
  const bounds = (): Bounds => {
    if (run.bounds) return run.bounds;
    throw unresolved(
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
      const key = keyOf(run.partition);
      if (key === undefined) throw unresolved(reference, `the partition ${quote(run.partition)} has no key`);
      return jsonOf(key);
    }
    case "run.id":
      return jsonOf(taskId(run.graph, run.partition, node, rerun));
    case "run.summary":
      return summaryOf(scope);
    case "run.attempt":
      return jsonOf(scope.attempt);
    case "run.key":
      return jsonOf(idempotencyKey(run.id, node, member, rerun));
    case "graph.dir":
      return jsonOf(scope.places.dir);
    case "graph.work":
      return jsonOf(scope.places.work);
  }
}

function lookUp(reference: Reference, scope: Scope): Json {
  const { source } = reference;
  switch (source.kind) {
    case "plain":
      return plainValue(reference, source.name, scope);
    case "var": {
      const value = scope.run.vars?.[source.name];
      if (value === undefined) throw unresolved(reference, "this run has no such variable");
      return descend(reference, canonicalJson(JSON.stringify(value)), source.path);
    }
    case "upstream":
      return scope.inputs.select(reference, source.node, source.path);
    case "item":
      if (scope.item === undefined) throw unresolved(reference, "this task has no item");
      return descend(reference, scope.item, source.path);
    case "env": {
      const value = Object.hasOwn(scope.env, source.name) ? scope.env[source.name] : undefined;
      if (value === undefined) throw unresolved(reference, `the variable ${source.name} is not set; export it first`);
      return jsonOf(value);
    }
  }
}

/** Replaces each reference with its value. @throws TaskError if a reference has none. */
export function resolve(template: Template, scope: Scope): Piece[] {
  return template.map((part) => {
    if (typeof part === "string") return part;
    const value = lookUp(part, scope);
    const text = part.json ? value : textOf(value);
    return part.raw ? text : { reference: part, text };
  });
}

export const isFromEnv = ({ reference }: Value): boolean => reference.text.startsWith("env.");

export const isKey = ({ reference }: Value): boolean => reference.text === "partition.by";

export function plainText(pieces: readonly Piece[]): string {
  return pieces.map((piece) => (typeof piece === "string" ? piece : piece.text)).join("");
}

/** Allows only harmless characters, where nothing can be escaped. The error omits the value, which may be secret. */
export function requirePlain({ reference, text }: Value, place: string, wayOut: string): string {
  if (/^[A-Za-z0-9_.:-]*$/.test(text)) return text;
  throw unresolved(reference, `in ${place} a value may hold only letters, digits and _ . : -; ${wayOut}`);
}

/** Sorts upstreams by name. The order of edges is not in a fingerprint, so a function must not be able to see it. */
export const byName = (upstreams: readonly Upstream[]): readonly Upstream[] =>
  upstreams.length < 2 ? upstreams : upstreams.toSorted((a, b) => (a.node < b.node ? -1 : 1));
