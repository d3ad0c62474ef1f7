// Rewrites the validator's messages, which describe TOML, in the terms of a script's language.

import { camelCase } from "../../core/graph/options.js";
import type { TableProblem } from "../../core/graph/table.js";
import { memoize } from "../../util/collections/memoize.js";
import { readHeader } from "../validate/graph.js";
import { paramFields, readLoneNode } from "../validate/node.js";
import { fieldsOf } from "../validate/survey.js";

type Rewrites = readonly (readonly [RegExp, string])[];

export interface Wording {
  /** Spells an option's TOML name. */
  key(name: string): string;
  message(text: string): string;
  hint(text: string): string;
}

const isField = memoize((word: string) =>
  [...fieldsOf(readHeader), ...fieldsOf(readLoneNode), ...paramFields()].includes(word),
);

const rewritten = (text: string, rules: Rewrites): string =>
  rules.reduce((all, [shape, words]) => all.replace(shape, words), text);

const inScripts: Rewrites = [
  [/^(\[graph\]|the file):/, "the graph:"],
  [/^\[defaults\]:/, "the graph's defaults:"],
  [/ under \[vars\]/, " in the graph's vars"],
  [/"params\./g, '"'],
  [/ under \[node\.params\]/, ""],
  [/^move it$/, "give it to the operator"],
  [/^move it above \[node\.params\]$/, "move it to the node's options"],
  [/ to \[graph\]/, " to the graph's options"],
  [/^that is a task node; give it "produces".*/, 'that is a task; name it in "after", or make it an asset'],
];
/** The fields of a TOML node that a script gives through the call itself, and so leaves out of lists of keys. */
const implied = /(name|produces|operator|params), /g;

const inTypeScript: Rewrites = [
  ...inScripts,
  [/\ba table\b/, "an object"],
  [/^add a \[\[node\]\] table$/, "add one with .asset or .task"],
  [/^add a node with produces = (".*"), or a \[\[source\]\]/, "add .asset($1, …), or .source($1)"],
  [/^add a node with produces = (.*)/, "add .asset($1, …)"],
  [/^add a \[\[source\]\] table$/, "add one with .source"],
  [/^give the source another "name", such as "previous"$/, 'write .source("previous", { asset: … })'],
];

const typeScript: Wording = {
  key: camelCase,
  message: (text) =>
    rewritten(text.replace(/(?<=(?:: |key |have )")[a-z]+(?:_[a-z]+)+(?=")/g, camelCase), inTypeScript),
  hint(text) {
    const camel = text.replace(/\w+_\w+/g, (word) => (isField(word) ? camelCase(word) : word));
    return rewritten(camel, [...inTypeScript, [implied, ""], [/^((?:add|write) \w+) = /, "$1: "]]);
  },
};

const inPython: Rewrites = [
  ...inScripts,
  [/\ba table\b/, "a dict"],
  [/\ban array\b/g, "a list"],
  [/(?<="|, )(except)(?=[",])/g, "$1_"],
  [/true or false/, "True or False"],
  [/, not null$/, ""],
  [/^add a \[\[node\]\] table$/, "decorate a function with @g.asset or @g.task"],
  [/^add a node with produces = "context".*/, 'name the parameter "ctx" to get the task\'s context'],
  [/^add a node with produces = (".*"), or a \[\[source\]\].*/, "add an asset of that name, or g.source($1)"],
  [/^add a node with produces = .*/, "add an asset of that name"],
  [/^add a \[\[source\]\] table$/, "add one with g.source"],
  [/^give the source another "name", such as "previous"$/, 'write g.source("previous", asset=…)'],
  [/skip\(reason\), from its context/, "ctx.skip(reason)"],
  [/give one of Zod.*/, "give a pydantic model or adapter, or a function"],
  [/ is not a Standard Schema/, " cannot validate anything"],
];

const python: Wording = {
  key: (name) => (name === "except" ? "except_" : name),
  message: (text) => rewritten(text, inPython),
  hint: (text) =>
    rewritten(text, [...inPython, [implied, ""], [/\b(\w+) = true\b/, "$1=True"], [/\b(\w+) = (?=["[\d])/g, "$1="]]),
};

export const wordingOf = (language: "python" | undefined): Wording => (language ? python : typeScript);

export function reworded(finding: TableProblem, wording: Wording): TableProblem {
  const hint = (): string | undefined => {
    const text = finding.hint?.();
    return text && wording.hint(text);
  };
  const [top] = finding.path;
  const steps = finding.path.map((step) =>
    typeof step === "string" && top !== "vars" && top !== "pools" ? wording.key(step) : step,
  );
  const path = top === "vars" || top === "defaults" || top === "pools" ? ["graph", ...steps] : steps;
  return { ...finding, path, message: wording.message(finding.message), hint };
}
