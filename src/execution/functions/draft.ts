// The draft: what the builder collects for one graph. It is validated later as a whole, to report all errors at once.

import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { ScriptDocument, ScriptNode } from "../../definition/script/script.js";
import { isSchema } from "../../state/schema.js";
import type { Context } from "./context.js";

/** The property that holds a graph's draft. It is a global symbol, since a package may have its own copy of freshet. */
export const draftKey = Symbol.for("freshet.draft");

export interface NodeDraft {
  readonly kind: ScriptNode["kind"];
  readonly name: unknown;
  readonly options: unknown;
  readonly body: unknown;
  /** Where the graph's file called the builder. */
  readonly site: CallStack;
}

export interface GraphDraft {
  readonly options: unknown;
  readonly nodes: NodeDraft[];
  readonly sources: Pick<NodeDraft, "name" | "options" | "site">[];
  readonly alerts: Pick<NodeDraft, "options" | "site">[];
  readonly sqlFiles: NonNullable<ScriptDocument["sqlFiles"]>[number][];
  readonly site: CallStack;
}

export type CallStack = { readonly stack?: string } | undefined;

/** The parts of a node that cannot be stored. A runner gets them by running the graph's file again. */
export interface NodeCode {
  readonly body: ((context: Context) => unknown) | undefined;
  readonly schema: StandardSchemaV1 | undefined;
}

/** How many more call stacks to capture for diagnostics. One for every node would be too slow. */
export const sites = { wanted: 0 };

/** Lets a runner hear of each node that its script adds. */
export const builderEvents: { onNode?: () => void } = {};

/** Captures the place from which `caller` was called, while stacks are wanted. */
export function captureStack(caller: (...parameters: never[]) => unknown): CallStack {
  if (sites.wanted === 0) return undefined;
  sites.wanted--;
  const [site, limit] = [{}, Error.stackTraceLimit];
  Error.stackTraceLimit = 1;
  Error.captureStackTrace(site, caller);
  Error.stackTraceLimit = limit;
  return site;
}

export function draftOf(value: unknown): GraphDraft | undefined {
  return (value as { [draftKey]?: GraphDraft } | undefined)?.[draftKey];
}

const schemaOf = ({ options }: NodeDraft): unknown => (options as { schema?: unknown } | undefined)?.schema;
export function nodeCodeOf(draft: GraphDraft): Map<unknown, NodeCode> {
  return new Map(
    draft.nodes.map((node) => {
      const schema = schemaOf(node);
      const body = typeof node.body === "function" ? (node.body as NodeCode["body"]) : undefined;
      return [node.name, { body, schema: isSchema(schema) ? schema : undefined }];
    }),
  );
}

/** Replaces values that JSON would drop with `null`. No option accepts `null`, so validation reports them. */
function jsonReplacer(_: string, value: unknown): unknown {
  if (typeof value === "bigint") return Number(value);
  return typeof value === "function" || typeof value === "symbol" || value instanceof Promise ? null : value;
}

/** Checks for `partition.date` in a batch's function. With `partitions` there too, it may be the date of one of those. */
function readsDateOfBatch({ options, body }: NodeDraft): boolean {
  if (typeof body !== "function" || (options as { batch?: unknown } | null)?.batch === undefined) return false;
  const text = Function.prototype.toString.call(body);
  return /\bpartition\.date\b/.test(text) && !/\bpartitions\b/.test(text);
}

/** Returns the draft as the JSON of a `ScriptDocument`. */
export function draftToJson({ options, nodes, sources, alerts, sqlFiles }: GraphDraft): string {
  const document = {
    graph: options,
    sources: sources.length > 0 ? sources.map(({ name, options }) => ({ name, options })) : undefined,
    alerts: alerts.length > 0 ? alerts.map(({ options }) => options ?? null) : undefined,
    sqlFiles: sqlFiles.length > 0 ? sqlFiles : undefined,
    nodes: nodes.map((node) => {
      const { kind, name, options, body } = node;
      const schema = schemaOf(node);
      return {
        kind,
        name,
        options: schema === undefined ? options : { ...(options as object), schema: isSchema(schema) },
        body: typeof body === "function" ? "function" : typeof body === "object" ? body : null,
        readsDate: readsDateOfBatch(node) || undefined,
      };
    }),
  } satisfies Record<Exclude<keyof ScriptDocument, "language">, unknown>;
  return JSON.stringify(document, jsonReplacer);
}

/** The distinct source texts of a graph's functions, and for each node the index of its text, or -1. */
export interface FunctionTexts {
  readonly texts: readonly string[];
  readonly indexes: readonly number[];
}

export function functionTextsOf({ nodes }: GraphDraft): FunctionTexts {
  const known = new Map<string, number>();
  const indexes = nodes.map(({ body }) => {
    if (typeof body !== "function") return -1;
    const text = Function.prototype.toString.call(body);
    return known.get(text) ?? known.set(text, known.size).size - 1;
  });
  return { texts: [...known.keys()], indexes };
}
