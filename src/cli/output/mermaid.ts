// Draws graphs as Mermaid flowcharts. Names contain only a-z, 0-9 and _, so labels need no escaping. Ids get a prefix,
// because Mermaid reserves words such as `end`.
import type { AssetSource, Graph, Node } from "../../core/graph/graph.js";
import { describeOptions } from "../../core/graph/sources.js";
import type { AssetStatus } from "../../core/statuses.js";

function shapeOf({ name, assets, each, check }: Node): string {
  const lines = [
    name,
    ...assets.filter((asset) => asset !== name),
    each && "for each item",
    check && `${check.severity} check`,
  ].filter(Boolean);
  const label = `"${lines.join("<br>")}"`;
  return check ? `{{${label}}}` : assets.length === 0 ? `([${label}])` : `[${label}]`;
}

function sourceLabel(source: AssetSource): string {
  const { name, asset } = source;
  return [name, ...(asset === name ? [] : [asset]), ...describeOptions(source)].join("<br>");
}

export function drawGraph({ name, nodes, sources }: Graph): string {
  const edges = nodes.flatMap((node) => [
    ...node.sources.map((source) => `s_${source.name} --> n_${node.name}`),
    ...node.upstreams.map((upstream) => {
      const arrow = !node.inputs.includes(upstream)
        ? "-.->"
        : node.rule === "all_succeeded"
          ? "-->"
          : `-. ${node.rule} .->`;
      return `n_${upstream.name} ${arrow} n_${node.name}`;
    }),
  ]);
  const boxes = [
    ...sources.map((source) => `s_${source.name}[("${sourceLabel(source)}")]`),
    ...nodes.map((node) => `n_${node.name}${shapeOf(node)}`),
  ];
  return ["flowchart LR", `%% ${name}`, ...boxes, ...edges].join("\n  ");
}

/** Draws the lineage of assets. `outside` lists the assets that no graph produces. */
export function drawAssets(assets: readonly AssetStatus[], outside: readonly string[]): string {
  const shown = new Set([...assets.map(({ asset }) => asset), ...outside]);
  const lines = [...new Set(assets.map(({ graph }) => graph))]
    .sort()
    .flatMap((graph) => [
      `subgraph g_${graph}["${graph}"]`,
      ...assets.flatMap((each) =>
        each.graph === graph ? `  a_${each.asset}["${each.asset}${each.freshness === "late" ? "<br>late" : ""}"]` : [],
      ),
      "end",
    ]);
  const edges = assets.flatMap(({ asset, upstream }) =>
    upstream.flatMap((from) => (shown.has(from) ? `a_${from} --> a_${asset}` : [])),
  );
  return ["flowchart LR", ...lines, ...outside.map((asset) => `a_${asset}[("${asset}")]`), ...edges].join("\n  ");
}
