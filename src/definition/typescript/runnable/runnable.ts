// Edits a bundle's code for a function runner. The stored bundle stays unchanged, since fingerprints hold its hashes.

import { type AnyNode, type Program, parse } from "acorn";
import { countBelow } from "../../../util/collections/sorted.js";
import type { Bundle } from "../bundle/bundle.js";
import { type CodeSpan, childrenOf, isFunction, partsOf, walk } from "../bundle/syntax.js";
import { Adapters } from "./commonjs.js";
import { blank, type Edit, EditedCode, type SyntaxNodes } from "./edits.js";
import { helperNamesIn, removeHelpers } from "./helpers.js";
import { Loads } from "./loads.js";

export interface Runnable {
  readonly code: string;
  /** The code of each module that must be written beside the bundle, by file name. */
  readonly modules: ReadonlyMap<string, string>;
  /** Returns a function's text in the stored bundle, given its text at run time. */
  storedText(text: string): string;
}

/** Parses code, or returns undefined if the parser cannot. Such code still runs, without edits. */
function tryParse(code: string): Program | undefined {
  try {
    return parse(code, { ecmaVersion: "latest", allowImportExportEverywhere: true, allowAwaitOutsideFunction: true });
  } catch (error) {
    if (error instanceof SyntaxError || error instanceof RangeError) return undefined;
    throw error;
  }
}

/** Matches code that may run a function's text. Without it no package is edited, as parsing takes 0.5 s per MB. */
const runsText =
  /\bWorker\b|worker_threads|child_process|callFunctionOn|(?:\beval|\.evaluate\w*|new Function|\.runIn\w+|\.execute\w*Script)\(/;

/** Matches a helper call at the top level, which is in no function and so needs no edit. */
const outermostHelper = /^(?:var [\w$]+ = \/\* @__PURE__ \*\/ )?__name\d*\(/gm;

/** Returns the syntax nodes whose text has one of `words`. Most code has none, and is then not parsed. */
function nodesHolding(words: readonly string[], code: string): SyntaxNodes {
  const inner = code.replace(outermostHelper, blank);
  const positions: number[] = [];
  for (const word of words)
    for (let at = inner.indexOf(word); at !== -1; at = inner.indexOf(word, at + 1)) positions.push(at);
  positions.sort((a, b) => a - b);
  const holdsOne = ({ start, end }: CodeSpan): boolean => (positions[countBelow(positions, start)] ?? Infinity) < end;
  const program = positions.length > 0 && tryParse(code);
  return program ? [...walk(program, (node) => childrenOf(node).filter(holdsOne))] : [];
}

/** Returns the span of the text that a function's `toString` returns. A method's text begins at its name. */
function functionSpan(node: AnyNode): CodeSpan | undefined {
  if (node.type === "MethodDefinition")
    return { start: node.start + (node.static ? "static ".length : 0), end: node.end };
  return isFunction(node) || (node.type === "Property" && node.method) ? node : undefined;
}

/** Returns the code to run. `dir` is the graph's folder, and `commonJs` names the externals that may be CommonJS. */
export function runnableOf(bundle: Bundle, dir: string, commonJs: readonly string[]): Runnable {
  const parts = partsOf(bundle);
  const helpers = helperNamesIn(bundle.code.slice(0, parts[0]?.end));
  const [adapters, loads] = [new Adapters(commonJs), new Loads(bundle.code, dir)];
  const [edits, functions]: [Edit[], CodeSpan[]] = [[], []];
  const imports = commonJs.map((name) => `"${name}`);
  const all = [helpers.naming ?? [], helpers.requiring ?? [], imports].flat();
  const [inOwn, inPackages] = [[...all, ...loads.words], runsText.test(bundle.code) ? all : imports];
  // Each source file is parsed separately, which bounds the memory.
  for (const { start: offset, end, isPackage } of parts) {
    const code = bundle.code.slice(offset, end);
    const nodes = nodesHolding(isPackage ? inPackages : inOwn, code);
    const placed = ({ start, end }: CodeSpan): CodeSpan => ({ start: start + offset, end: end + offset });
    const fallbacks = isPackage ? [] : loads.addFallbacks(nodes, code);
    for (const edit of removeHelpers(nodes, code, helpers).concat(adapters.adapt(nodes), fallbacks))
      edits.push({ ...placed(edit), text: edit.text });
    for (const [node] of nodes) {
      const span = functionSpan(node);
      if (span) functions.push(placed(span));
    }
  }
  const edited = new EditedCode(bundle.code, edits);
  let spans: Map<string, CodeSpan> | undefined;
  return {
    code: edited.code,
    modules: adapters.modules,
    storedText(text) {
      spans ??= new Map(functions.map((span) => [edited.textOf(span), span]));
      const span = spans.get(text);
      return span ? bundle.code.slice(span.start, span.end) : text;
    },
  };
}
