// A bundle's code as a host runs it. The stored bundle stays as the bundler made it, since fingerprints hold its hashes.
import { type AnyNode, type Program, parse } from "acorn";
import type { Bundle } from "../bundle.js";
import { childrenOf, isFunction, partsOf, type Span, walk } from "../reach/syntax.js";
import { Adapters } from "./commonjs.js";
import { blank, countBefore, type Edit, EditedCode, type Nodes } from "./edits.js";
import { helperNamesIn, removeHelpers } from "./helpers.js";
import { Loads } from "./loads.js";

export interface Runnable {
  readonly code: string;
  /** The text of each module that must lie beside it, by its file's name. */
  readonly modules: ReadonlyMap<string, string>;
  /** Gives a function's text in the stored bundle, from the text that it has when it runs. */
  storedText(text: string): string;
}

/** Code that the parser does not know still runs, as it is. */
function tryParse(code: string): Program | undefined {
  try {
    return parse(code, { ecmaVersion: "latest", allowImportExportEverywhere: true, allowAwaitOutsideFunction: true });
  } catch (error) {
    if (error instanceof SyntaxError || error instanceof RangeError) return undefined;
    throw error;
  }
}

/** Parsing takes half a second for each megabyte, so packages keep their helpers unless some code may run text. */
const runsText =
  /\bWorker\b|worker_threads|child_process|callFunctionOn|(?:\beval|\.evaluate\w*|new Function|\.runIn\w+|\.execute\w*Script)\(/;

/** A helper that starts a line of the top level, or is the value of a variable there, is in no function. */
const outermostHelper = /^(?:var [\w$]+ = \/\* @__PURE__ \*\/ )?__name\d*\(/gm;

/** Gives the nodes whose text has one of `words`. Most code has none, and is then neither parsed nor walked. */
function nodesHolding(words: readonly string[], code: string): Nodes {
  const inner = code.replace(outermostHelper, blank);
  const positions: number[] = [];
  for (const word of words)
    for (let at = inner.indexOf(word); at !== -1; at = inner.indexOf(word, at + 1)) positions.push(at);
  positions.sort((a, b) => a - b);
  const holdsOne = ({ start, end }: Span): boolean => (positions[countBefore(positions, start)] ?? Infinity) < end;
  const program = positions.length > 0 && tryParse(code);
  return program ? [...walk(program, (node) => childrenOf(node).filter(holdsOne))] : [];
}

/** Gives where the text that `toString` has for a function is. A method's begins at its name. */
function functionSpan(node: AnyNode): Span | undefined {
  if (node.type === "MethodDefinition")
    return { start: node.start + (node.static ? "static ".length : 0), end: node.end };
  return isFunction(node) || (node.type === "Property" && node.method) ? node : undefined;
}

/** `dir` is the script's folder. `commonJs` names the packages outside the bundle that may be CommonJS. */
export function runnableOf(bundle: Bundle, dir: string, commonJs: readonly string[]): Runnable {
  const parts = partsOf(bundle);
  const helpers = helperNamesIn(bundle.code.slice(0, parts[0]?.end));
  const [adapters, loads] = [new Adapters(commonJs), new Loads(bundle.code, dir)];
  const [edits, functions]: [Edit[], Span[]] = [[], []];
  const imports = commonJs.map((name) => `"${name}`);
  const all = [helpers.naming ?? [], helpers.requiring ?? [], imports].flat();
  const [inOwn, inPackages] = [[...all, ...loads.words], runsText.test(bundle.code) ? all : imports];
  // Each source file is parsed by itself, which bounds the memory.
  for (const { start: offset, end, isPackage } of parts) {
    const code = bundle.code.slice(offset, end);
    const nodes = nodesHolding(isPackage ? inPackages : inOwn, code);
    const placed = ({ start, end }: Span): Span => ({ start: start + offset, end: end + offset });
    const fallbacks = isPackage ? [] : loads.addFallbacks(nodes, code);
    for (const edit of removeHelpers(nodes, code, helpers).concat(adapters.adapt(nodes), fallbacks))
      edits.push({ ...placed(edit), text: edit.text });
    for (const [node] of nodes) {
      const span = functionSpan(node);
      if (span) functions.push(placed(span));
    }
  }
  const edited = new EditedCode(bundle.code, edits);
  let spans: Map<string, Span> | undefined;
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
