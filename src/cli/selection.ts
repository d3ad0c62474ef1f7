import { type Graph, hasLabels } from "../core/graph/graph.js";
import { parseVars, type Vars } from "../core/graph/vars.js";
import { UsageError } from "../util/errors.js";
import { clauses, didYouMean, quote, someOf } from "../util/text.js";

interface ChoiceFlags {
  readonly var?: ReadonlyMap<string, string>;
  readonly key?: readonly string[];
  readonly tag?: readonly string[];
  readonly only?: readonly string[];
}

function taggedNodes(graph: Graph, tag: string): string[] {
  const nodes = graph.nodes.filter((node) => hasLabels(node, { tag: [tag] }));
  if (nodes.length > 0) return nodes.map(({ name }) => name);
  const known = [...new Set(graph.nodes.flatMap(({ labels }) => labels.tags))];
  throw new UsageError(
    clauses(
      `no node of ${graph.name} has the tag ${quote(tag)}`,
      didYouMean(tag, known) ?? (known.length > 0 && `its tags are ${someOf(known, 8)}`),
    ),
  );
}

/** Checks `--var` and `--tag` against the graph, and turns each tag into `--only` for its nodes. @throws UsageError */
export function resolveChoice(
  graph: Graph,
  flags: ChoiceFlags,
): { readonly vars: Vars | undefined; readonly only: readonly string[] | undefined } {
  const tagged = flags.tag?.flatMap((tag) => taggedNodes(graph, tag));
  return {
    vars: parseVars(graph, flags.var, process.env),
    only: tagged ? [...new Set([...(flags.only ?? []), ...tagged])] : flags.only,
  };
}
