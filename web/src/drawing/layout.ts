// Lays out a graph. This runs in a web worker, so that the UI stays responsive.
import { Graph, layout } from "@dagrejs/dagre";
import { type Box, boxHeight, type Layout, type Point, type Shape } from "./geometry.js";

/** With more edges than this, routing them all takes seconds. */
const routedEdgesMax = 150;

/** Finds each node's upstream with the longest chain behind it. Those edges alone determine the columns. */
function deepestUpstreams(shape: Shape): Map<string, string> {
  const upstreamsOf = new Map(shape);
  const depths = new Map<string, number>();
  const deepest = new Map<string, string>();
  for (const [first] of shape) {
    for (const stack = [first]; stack.length > 0; ) {
      const id = stack.at(-1) as string;
      const upstreams = upstreamsOf.get(id) ?? [];
      depths.set(id, depths.get(id) ?? 0);
      const unseen = upstreams.find((upstream) => !depths.has(upstream));
      if (unseen !== undefined) {
        stack.push(unseen);
        continue;
      }
      stack.pop();
      for (const upstream of upstreams) {
        const depth = (depths.get(upstream) ?? 0) + 1;
        if (depth <= (depths.get(id) ?? 0)) continue;
        depths.set(id, depth);
        deepest.set(id, upstream);
      }
    }
  }
  return deepest;
}

function arrange(shape: Shape, boxWidth: number): Layout {
  const edges = shape.flatMap(([to, upstreams]) => upstreams.map((from) => ({ from, to })));
  const deepest = edges.length > routedEdgesMax ? deepestUpstreams(shape) : undefined;
  const graph = new Graph();
  graph.setGraph({
    rankdir: "LR",
    nodesep: 14,
    edgesep: 8,
    ranksep: 40,
    marginx: 20,
    marginy: 20,
    ranker: deepest && "tight-tree",
  });
  // The library keeps nodes in plain objects, and a node may be named `constructor`, so ids get a prefix.
  const key = (id: string): string => `n${id}`;
  for (const [id] of shape) graph.setNode(key(id), { width: boxWidth, height: boxHeight });
  for (const { from, to } of edges) if (!deepest || deepest.get(to) === from) graph.setEdge(key(from), key(to), {});
  layout(graph, { disableOptimalOrderHeuristic: deepest !== undefined });

  const boxOf = (id: string): Box => {
    const { x, y } = graph.node(key(id));
    return { id, width: boxWidth, x: x - boxWidth / 2, y: y - boxHeight / 2 };
  };
  const routeOf = (from: string, to: string): Point[] => {
    const [start, end] = [boxOf(from), boxOf(to)];
    // Every second point of a route lies in a column that the edge crosses.
    const route: Point[] = deepest ? [] : graph.edge(key(from), key(to)).points.slice(1, -1);
    const passed = route.flatMap(({ x, y }, at) =>
      at % 2 === 1 ? [-1, 1].map((side) => ({ x: x + (side * boxWidth) / 2, y })) : [],
    );
    return [{ x: start.x + boxWidth, y: start.y + boxHeight / 2 }, ...passed, { x: end.x, y: end.y + boxHeight / 2 }];
  };
  const { width, height } = graph.graph();
  return {
    width,
    height,
    boxes: shape.map(([id]) => boxOf(id)),
    edges: edges.map((edge) => ({ ...edge, points: routeOf(edge.from, edge.to) })),
  };
}

self.onmessage = ({ data }: MessageEvent<[Shape, number]>) => self.postMessage(arrange(...data));
