// Parses `{{ … }}` templates. `resolveTemplate` gives their values at run time.
import { didYouMean, quote } from "../../util/text.js";

const plainReferences = [
  "partition",
  "partition.start",
  "partition.end",
  "partition.date",
  "partition.by",
  "partitions",
  "run.id",
  "run.summary",
  "run.attempt",
  "run.key",
  "graph.dir",
  "graph.work",
] as const;

export type PlainReference = (typeof plainReferences)[number];

type ReferenceTarget =
  | { readonly kind: "plain"; readonly name: PlainReference }
  | { readonly kind: "env"; readonly name: string }
  | { readonly kind: "var"; readonly name: string; readonly path: readonly string[] }
  | { readonly kind: "upstream"; readonly node: string; readonly path: readonly string[] }
  | { readonly kind: "item" | "partition_item"; readonly path: readonly string[] };

export interface Reference {
  readonly source: ReferenceTarget;
  /** The text between the braces, without filters. */
  readonly text: string;
  /** The text with its braces, for finding it in the file. */
  readonly written: string;
  readonly json: boolean;
  readonly raw: boolean;
}

export type Template = readonly (string | Reference)[];

interface TemplateDiagnostic {
  readonly written: string;
  readonly problem: string;
  readonly hint?: string;
}

const literalHint = 'for two literal braces write {{ "{{" }}';

function parseTarget(text: string): ReferenceTarget | undefined {
  const plain = plainReferences.find((name) => name === text);
  if (plain) return { kind: "plain", name: plain };
  const [root, ...path] = text.split(".");
  const [first, ...rest] = path;
  if (path.includes("")) return undefined;
  if (root === "item") return { kind: "item", path };
  if (root === "partition" && first === "item") return { kind: "partition_item", path: rest };
  if (root === "vars" && first && !first.includes("|")) return { kind: "var", name: first, path: rest };
  if (root === "upstream" && first && !first.includes("|")) return { kind: "upstream", node: first, path: rest };
  if (root === "env" && first && rest.length === 0 && /^[A-Za-z_]\w*$/.test(first)) return { kind: "env", name: first };
  return undefined;
}

function hintFor(text: string): string {
  if (text.includes("|")) return "the filters are raw and json";
  const [root = "", ...path] = text.split(".");
  if (path.includes("")) return "no part of a path may be empty";
  const respelled = ["upstream", "env", "item", "vars"]
    .filter((name) => name !== root)
    .map((name) => [name, ...path].join("."));
  return (
    didYouMean(text, [...plainReferences, "partition.item", ...respelled.filter(parseTarget)]) ??
    `use partition, run.id, upstream.NODE, env.NAME or item; ${literalHint}`
  );
}

function parseReference(written: string): Reference | string | TemplateDiagnostic {
  let text = written.slice(2, -2).trim();
  if (text === '"{{"' || text === "'{{'") return "{{";
  // Only these two words count as filters, since a name in a path may hold a bar.
  const filters = new Set<string>();
  for (let bar = text.lastIndexOf("|"); bar !== -1; bar = text.lastIndexOf("|")) {
    const filter = text.slice(bar + 1).trim();
    if (filter !== "raw" && filter !== "json") break;
    filters.add(filter);
    text = text.slice(0, bar).trimEnd();
  }
  const source = parseTarget(text);
  if (!source) return { written, problem: `unknown reference ${quote(text)}`, hint: hintFor(text) };
  return { source, text, written, json: filters.has("json"), raw: filters.has("raw") };
}

export function parseTemplate(text: string, report: (diagnostic: TemplateDiagnostic) => void): Template {
  const parts: (string | Reference)[] = [];
  let at = 0;
  for (let open = text.indexOf("{{"); open !== -1; open = text.indexOf("{{", at)) {
    const close = text.indexOf("}}", open + 2);
    if (close === -1) {
      const written = text.slice(open, open + 40).split("\n")[0] ?? "{{";
      report({ written, problem: `${quote(written)} has no closing "}}"`, hint: literalHint });
      break;
    }
    if (open > at) parts.push(text.slice(at, open));
    at = close + 2;
    const part = parseReference(text.slice(open, at));
    if (typeof part === "object" && "problem" in part) report(part);
    else parts.push(part);
  }
  if (at < text.length) parts.push(text.slice(at));
  return parts;
}

export function referencesOf(template: Template): Reference[] {
  return template.filter((part) => typeof part !== "string");
}

export function envNamedIn(template: Template): string[] {
  return referencesOf(template).flatMap(({ source }) => (source.kind === "env" ? source.name : []));
}

export function upstreamsNamedIn(templates: readonly Template[]): Set<string> {
  return new Set(
    templates.flatMap(referencesOf).flatMap(({ source }) => (source.kind === "upstream" ? source.node : [])),
  );
}
