// What a graph under construction holds. Nothing is checked here: one pass over the whole draft finds every fault.

import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { ScriptDocument, ScriptNode } from "../definition/script.js";
import { isSchema } from "../state/schema.js";
import type { Context } from "./context.js";

/** By name, since a package that a graph imports may build one with its own copy of freshet. */
export const draftKey = Symbol.for("freshet.draft");

export interface NodeDraft {
  readonly kind: ScriptNode["kind"];
  readonly name: unknown;
  readonly options: unknown;
  readonly body: unknown;
  /** Its stack says where the call stands. */
  readonly site: Site;
}

export interface Draft {
  readonly options: unknown;
  readonly nodes: NodeDraft[];
  readonly sources: Pick<NodeDraft, "name" | "options" | "site">[];
  readonly alerts: Pick<NodeDraft, "options" | "site">[];
  readonly site: Site;
}

export type Site = { readonly stack?: string } | undefined;

/** The part of a node that cannot be stored, and is found again by running the file. */
export interface NodeCode {
  readonly body: ((context: Context) => unknown) | undefined;
  readonly schema: StandardSchemaV1 | undefined;
}

/** How many more stacks to take, while a file is read for its faults. One for each node of a large graph is too dear. */
export const sites = { wanted: 0 };

export function siteOf(caller: (...parameters: never[]) => unknown): Site {
  if (sites.wanted === 0) return undefined;
  sites.wanted--;
  const [site, limit] = [{}, Error.stackTraceLimit];
  Error.stackTraceLimit = 1;
  Error.captureStackTrace(site, caller);
  Error.stackTraceLimit = limit;
  return site;
}

export function draftOf(value: unknown): Draft | undefined {
  return (value as { [draftKey]?: Draft } | undefined)?.[draftKey];
}

const schemaOf = ({ options }: NodeDraft): unknown => (options as { schema?: unknown } | undefined)?.schema;
export function codeOf(draft: Draft): Map<unknown, NodeCode> {
  return new Map(
    draft.nodes.map((node) => {
      const schema = schemaOf(node);
      const body = typeof node.body === "function" ? (node.body as NodeCode["body"]) : undefined;
      return [node.name, { body, schema: isSchema(schema) ? schema : undefined }];
    }),
  );
}

/** What JSON would drop becomes `null`, which no option takes, so that it is reported. */
function plain(_: string, value: unknown): unknown {
  if (typeof value === "bigint") return Number(value);
  return typeof value === "function" || typeof value === "symbol" || value instanceof Promise ? null : value;
}

/** A `ScriptDocument`, as JSON. */
export function documentOf({ options, nodes, sources, alerts }: Draft): string {
  const document = {
    graph: options,
    sources: sources.length > 0 ? sources.map(({ name, options }) => ({ name, options })) : undefined,
    alerts: alerts.length > 0 ? alerts.map(({ options }) => options ?? null) : undefined,
    nodes: nodes.map((node) => {
      const { kind, name, options, body } = node;
      const schema = schemaOf(node);
      return {
        kind,
        name,
        options: schema === undefined ? options : { ...(options as object), schema: isSchema(schema) },
        body: typeof body === "function" ? "function" : typeof body === "object" ? body : null,
      };
    }),
  } satisfies Record<keyof ScriptDocument, unknown>;
  return JSON.stringify(document, plain);
}

/** The text of each function once, and for each node the place of its own among them, or -1. */
export interface FunctionTexts {
  readonly texts: readonly string[];
  readonly places: readonly number[];
}

export function functionsOf({ nodes }: Draft): FunctionTexts {
  const known = new Map<string, number>();
  const places = nodes.map(({ body }) => {
    if (typeof body !== "function") return -1;
    const text = Function.prototype.toString.call(body);
    return known.get(text) ?? known.set(text, known.size).size - 1;
  });
  return { texts: [...known.keys()], places };
}
