// Finds the code that each function of a TypeScript graph can reach, so that an edit makes stale only the functions
// that it can affect. Code counts as reached whenever the analysis is unsure.

import { type AnyNode, parse } from "acorn";
import type { BuiltNode, FunctionCode } from "../../../core/graph/graph.js";
import { digest } from "../../../core/staleness/fingerprint.js";
import { hasChanges, textOfSpelling } from "../../../core/staleness/names.js";
import { pushTo } from "../../../util/collections/get-or-create.js";
import { memoize } from "../../../util/collections/memoize.js";
import { reachable } from "../../../util/collections/reachable.js";
import type { Bundle } from "../bundle/bundle.js";
import type { PackageSources } from "../bundle/package-sources.js";
import { type CodeSpan, partsOf, spanContains, walk, withoutNaming } from "../bundle/syntax.js";
import { BuilderCalls, labelOf } from "./calls.js";
import { UnitDependencies } from "./dependencies.js";
import { type FunctionNames, NameUses, type ReachedCode } from "./name-uses.js";
import { type CodeSummary, childrenWithin, summarize } from "./summary.js";
import { type Unit, Units } from "./units.js";

type Root = CodeSpan & CodeSummary & { readonly syntax: AnyNode };

/** The code that some roots reach, and a text that identifies it. */
interface Followed {
  readonly text: string;
  readonly units: Unit[];
  readonly captured: string[];
}

const pathsMax = 64;

export interface FunctionHashes {
  readonly code: FunctionCode;
  /** The variables that the function captures from a loop or a call around it, and a hash of the rest of its reach. */
  readonly captures?: { readonly names: readonly string[]; readonly hash: string } | undefined;
  /** Spells the captured values that select an input as that input's id. */
  readonly respell?: (values: readonly unknown[]) => unknown[];
}

/** The code that one function can reach. A stack is a list of offsets in the bundle's code. */
export interface FunctionReach extends FunctionHashes {
  /** Returns the hashes of the code as it would read if everything were named by its id. */
  byIds(names: FunctionNames): FunctionHashes;
  /** Checks whether the function may use a file that was read, with this stack, while the script loaded. */
  usesLoaded(stack: readonly number[]): boolean;
  /** Checks whether the function may use a file that an earlier task read with this stack and cached in a variable. */
  usesCached(stack: readonly number[]): boolean;
}

class Analysis {
  private readonly code: string;
  private readonly calls: BuilderCalls;
  private readonly units: Units;
  private readonly dependencies: UnitDependencies;
  private readonly forEffect: string;

  constructor(
    bundle: Pick<Bundle, "code" | "sourceMap">,
    built: readonly BuiltNode[],
    packages: PackageSources | undefined,
  ) {
    const { code } = bundle;
    this.code = code;
    const parts = partsOf(bundle);
    // Packages are replaced by spaces, so that positions stay those of the bundle.
    const own = parts
      .map(({ start, end, isPackage }, at) =>
        code.slice(parts[at - 1]?.end ?? 0, isPackage ? start : end).padEnd(end - (parts[at - 1]?.end ?? 0)),
      )
      .join("");
    const program = parse(own, { ecmaVersion: "latest", sourceType: "module" });
    this.calls = new BuilderCalls(program, code, built);
    this.units = new Units(program, code, parts, this.calls, (path) => packages?.hashOf(path) ?? path);
    this.dependencies = new UnitDependencies(this.units);
    this.forEffect = packages?.forEffect().join() ?? "";
  }

  /** Returns a cache key. Nodes with the same key have the same reach. */
  keyOf(node: BuiltNode): string {
    return `${this.calls.isNamed(node) && labelOf(node)} ${Boolean(node.hasSchema)} ${node.text}`;
  }

  /** Returns a node's reach, or undefined if its function may reach anything. */
  reachOf(node: BuiltNode): FunctionReach | undefined {
    const roots = this.calls.rootsOf(node)?.map(this.summaryOf);
    if (!roots) return undefined;
    const whole = this.follow(roots, false);
    if (!whole) return undefined;
    const { text, units } = whole;
    // Captured values can be inspected only in a function, and a schema is not one.
    const apart = node.hasSchema ? undefined : this.follow(roots, true);
    const [written] = this.calls.functionsOf(node);
    const pathsIn = (some: readonly CodeSummary[]): string[] | undefined => {
      const paths = [...new Set(some.flatMap((each) => [...each.paths]))].slice(0, pathsMax);
      return paths.length > 0 ? paths : undefined;
    };
    const all = [...roots, ...units];
    const variables = [...new Set(all.flatMap((each) => [...each.variables]))].sort();
    const hashes = {
      code: {
        body: written ? this.summaryOf(written).hash : "",
        helpers: digest(text),
        loads: pathsIn(all.filter(({ executes }) => executes)),
        mentions: pathsIn(all.filter(({ executes }) => !executes)),
        variables: variables.length > 0 ? variables : undefined,
        native: units.some(({ kind }) => kind === "external") || undefined,
      },
      captures: apart?.captured.length ? { names: apart.captured, hash: digest(apart.text) } : undefined,
    };
    return {
      ...hashes,
      byIds: (names) => (node.text === undefined ? hashes : this.byIds(node, names, hashes, roots, all, apart)),
      usesLoaded: (stack) => {
        const isOn = (span: CodeSpan): boolean => stack.some((position) => spanContains(span, position));
        // After an `await`, a stack may no longer show the statement that began the read.
        const isWhole = this.units.top.some((unit) => unit.executes && isOn(unit));
        if (!this.units.top.some(isOn)) return true;
        return all.some((each) => isOn(each) && (each.executes || !isWhole)) || this.mayCache(all, stack);
      },
      usesCached: (stack) => this.mayCache(all, stack),
    };
  }

  private byIds(
    node: BuiltNode,
    names: FunctionNames,
    plain: FunctionHashes,
    roots: readonly Root[],
    all: readonly (Root | Unit)[],
    apart: Followed | undefined,
  ): FunctionHashes {
    const { calls, code } = this;
    const syntaxes = roots.map(({ syntax }) => syntax);
    const inline = syntaxes.filter(({ start, end }) => code.slice(start, end) === node.text);
    const isReached = ({ start }: AnyNode): boolean => all.some((each) => spanContains(each, start));
    const entries = inline.length > 0 ? inline : calls.functionsOf(node).filter(isReached);
    const uses = new NameUses(this.reachedCode(all, apart && [...roots, ...apart.units]), names, entries, syntaxes);
    const { spelled, asData, capturedKeys } = uses;
    if (spelled.size + asData.size + capturedKeys.size === 0) return plain;
    const hashOf = (each: Root | Unit): string =>
      each.syntax && [...spelled.keys()].some(({ start }) => spanContains(each, start))
        ? summarize(each.syntax, calls.rests, "declares" in each ? each.declares : [], spelled).hash
        : each.hash;
    const hashAll = (stopAtCaptures: boolean, more: readonly string[] = []): string =>
      digest(this.follow(roots, stopAtCaptures, hashOf)?.text + [...new Set([...asData, ...more])].sort().join());
    // Without the captured values, nothing says which input such a variable selects.
    const selected = [...capturedKeys.values()].flatMap(({ spelling }) =>
      hasChanges(spelling) ? textOfSpelling(spelling) : [],
    );
    const [entry] = entries;
    const { captures } = plain;
    return {
      code: {
        ...plain.code,
        body: entry ? hashOf(this.summaryOf(entry)) : plain.code.body,
        helpers: hashAll(false, selected),
        names: uses.use,
      },
      captures: captures && { ...captures, hash: hashAll(true) },
      respell: (values) => values.map((value, at) => uses.respellCaptured(captures?.names[at] ?? "", value)),
    };
  }

  /** `apart` is the code without the loops and calls that its captured variables come from. */
  private reachedCode(all: readonly (Root | Unit)[], apart = all): ReachedCode {
    const { calls, code, dependencies, units } = this;
    const isOuter = (node: AnyNode): boolean =>
      node.type === "Identifier" && units.bindingOf(node.name, node.start) !== undefined;
    const isCaptured = (node: AnyNode): boolean =>
      node.type === "Identifier" && dependencies.isCaptured(node.name, node.start);
    return {
      textOf: ({ start, end }) => code.slice(start, end),
      parentOf: (node) => calls.parents.get(node),
      isOuter,
      isCaptured,
      constantOf(node) {
        const [unit, writer] = node.type === "Identifier" ? dependencies.decidersOf(node.name, node.start) : [];
        const syntax = writer || isCaptured(node) ? undefined : unit?.syntax;
        if (syntax?.type !== "VariableDeclarator") return syntax;
        return syntax.id.type === "Identifier" && syntax.init ? withoutNaming(syntax.init) : undefined;
      },
      identifiers: (name, isApart) =>
        (isApart ? apart : all).flatMap(({ syntax }) => (syntax && this.identifiersIn(syntax).get(name)) ?? []),
    };
  }

  /** Returns the identifiers in some code by name, except those that declare a function or a variable. */
  private readonly identifiersIn = memoize((root: AnyNode): ReadonlyMap<string, AnyNode[]> => {
    const found = new Map<string, AnyNode[]>();
    for (const [node, parent] of walk(root, childrenWithin(this.calls.rests)))
      if (node.type === "Identifier" && !(parent && "id" in parent && parent.id === node))
        pushTo(found, node.name, node);
    return found;
  });

  /** Returns all the code that the roots reach, or undefined if that code uses `eval`. */
  private follow(
    roots: readonly Root[],
    stopAtCaptures: boolean,
    hashOf = ({ hash }: Root | Unit): string => hash,
  ): Followed | undefined {
    const { dependencies } = this;
    const numbers = new Map<Root | Unit, number>([...roots, ...dependencies.global].map((each, at) => [each, at]));
    const captured = new Set<string>();
    const numbered = (units: readonly Unit[]): string =>
      units.map((unit) => numbers.get(unit) ?? numbers.set(unit, numbers.size).size - 1).join();
    let text = this.forEffect;
    for (const each of numbers.keys()) {
      if (each.uses.has("eval")) return undefined;
      text += `\n${hashOf(each)}`;
      if (each.usesThis && (!("kind" in each) || each.parent))
        text += ` this ${numbered(dependencies.usersAt(each.start))}`;
      for (const [name, position] of each.uses) {
        if (stopAtCaptures && dependencies.isCaptured(name, position)) {
          text += ` captured ${[...captured.add(name)].indexOf(name)}`;
          continue;
        }
        const behind = dependencies.decidersOf(name, position);
        const [declaration] = behind;
        const which = declaration?.kind === "package" ? name.replace(/\d+$/, "") : declaration?.declares.indexOf(name);
        text += ` ${declaration ? `${numbered(behind)}:${which}` : name}`;
      }
    }
    const units = [...numbers.keys()].slice(roots.length) as Unit[];
    // If a statement changes a variable, the order of the statements matters too.
    if (units.some(({ kind }) => kind === "statement")) {
      const ordered = units.filter(({ kind, executes }) => executes || kind === "value" || kind === "object");
      text += numbered(ordered.sort((a, b) => a.start - b.start));
    }
    return { text, units, captured: [...captured] };
  }

  /** Checks whether any of this code can cache, in a variable that outlives the call, what was read with this stack. */
  private mayCache(all: readonly (Root | Unit)[], stack: readonly number[]): boolean {
    const { dependencies, units } = this;
    const isOn = (span: CodeSpan): boolean => stack.some((position) => spanContains(span, position));
    return all.some((each) => {
      const isObject = "kind" in each && each.kind === "object";
      // Examples are `const settings = once(load)`, and an instance of a class that caches what it reads.
      if (isObject && (each.executes || each.changesArguments))
        return isOn(each) || dependencies.named(each).some(isOn);
      const stores = [...each.changes].some(
        (name) => !["builtin", "function"].includes(units.bindingOf(name, each.start)?.unit.kind ?? ""),
      );
      if (!stores) return false;
      // A function that resumes after an `await` may have no caller on its stack.
      const outermost = stack.at(-1) ?? -1;
      return (
        isOn(each) ||
        [...reachable(dependencies.named(each), (unit) => dependencies.named(unit))].some((unit) =>
          spanContains(unit, outermost),
        )
      );
    });
  }

  private readonly summaryOf = memoize(
    (node: AnyNode): Root => ({ ...summarize(node, this.calls.rests), start: node.start, end: node.end, syntax: node }),
  );
}

/** Analyses a bundle, and returns a function that finds the reach of a node with a function or a schema. */
export function analyseReach(
  bundle: Pick<Bundle, "code" | "sourceMap">,
  built: readonly BuiltNode[],
  packages?: PackageSources,
): (node: BuiltNode) => FunctionReach {
  let everything: FunctionReach | undefined;
  const anything = (): FunctionReach => {
    everything ??= {
      code: { body: "", helpers: digest(bundle.code), native: true },
      byIds: anything,
      usesLoaded: () => true,
      usesCached: () => true,
    };
    return everything;
  };
  let analysis: Analysis;
  try {
    analysis = new Analysis(bundle, built, packages);
  } catch (error) {
    if (!(error instanceof SyntaxError || error instanceof RangeError)) throw error;
    return anything;
  }
  const known = new Map<string, FunctionReach>();
  return (node) => {
    const key = analysis.keyOf(node);
    const reach = known.get(key) ?? analysis.reachOf(node) ?? anything();
    known.set(key, reach);
    return reach;
  };
}
