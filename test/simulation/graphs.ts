// Random graph files: every trigger rule, mapped nodes, retries, rearmed handlers, nodes with several assets, checks,
// sources, schedules, batches and nodes in several pools.
import { stringify } from "smol-toml";
import { parseDefinition } from "../../src/definition/toml/parse.js";
import { addBatches } from "./batches.js";
import { randomPool } from "./rates.js";
import { withRenames } from "./renames.js";

const assetsOf = (nodes) => nodes.flatMap(({ produces }) => produces ?? []);

function randomNode(rng, { graph, sources }, name, earlier) {
  const node = {
    name,
    operator: "subprocess",
    retries: rng.pick([0, 0, 1, 2]),
    pool: randomPool(rng),
  };
  if (assetsOf(earlier).length > 0 && rng.chance(0.15)) {
    const check = { checks: rng.pick(assetsOf(earlier)), severity: rng.pick(["error", "error", "warn"]) };
    return { ...node, ...check, params: { argv: ["task", ""] } };
  }
  const isAsset = rng.chance(0.5);
  const upstreams = earlier.filter((node) => (!isAsset || node.produces) && rng.chance(0.4));
  const read = sources.filter(() => rng.chance(0.3)).map((source) => source.name);
  if (rng.chance(0.15)) node.once = true;
  if (isAsset)
    Object.assign(node, {
      produces: `${graph}_${name}`,
      consumes: [...upstreams.map((each) => rng.pick([each.produces].flat())), ...read],
    });
  else {
    const rule = rng.pick(["all_succeeded", "all_done", "one_failed"]);
    const after = [...upstreams.map((each) => each.name), ...(rule === "all_succeeded" ? read : [])];
    Object.assign(node, { after, trigger_rule: rule });
    if (rule !== "all_succeeded" && upstreams.length > 0 && !node.once && rng.chance(0.4)) node.rearm = true;
  }
  if (isAsset && rng.chance(0.2)) {
    const produces = [`${node.produces}_left`, `${node.produces}_right`];
    const shape = JSON.stringify(Object.fromEntries(produces.map((asset) => [asset, 0])));
    return { ...node, produces, params: { argv: ["task", "", "produces", shape] } };
  }
  if (isAsset && rng.chance(0.2)) return { ...node, cutoff: true, params: { argv: ["task", "", "same"] } };
  const source = upstreams.find((each) => !each.each && !Array.isArray(each.produces));
  if (rng.chance(0.3)) {
    node.each =
      source && rng.chance(0.6) ? `{{ upstream.${source.name}.items }}` : rng.pick(["[]", "[0]", "[0,1,2,3]"]);
  }
  // A member's item is its position, which tells the invariant checker which member an attempt is.
  const mentions = node.each && source && rng.chance(0.5) ? [`{{ upstream.${source.name} }}`] : [];
  return { ...node, params: { argv: ["task", node.each ? "{{ item }}" : "", ...mentions] } };
}

/**
 * A graph, an edit of it that changes one node, drops the last and adds two, and the first one with other names. The edit
 * renames too. All begin with the asset `NAME_root`.
 */
export async function randomDefinitions(rng, graph, sources, mostNodes, api, hasBatches) {
  const grow = (nodes, names) => {
    for (const next of names) nodes.push(randomNode(rng, { graph: graph.name, sources }, next, nodes));
    return nodes;
  };
  const root = { name: "root", produces: `${graph.name}_root`, operator: "subprocess", params: { argv: ["task", ""] } };
  const first = grow(
    [{ ...root, retries: 1, consumes: sources.slice(0, 1).map(({ name }) => name) }],
    Array.from({ length: rng.between(1, mostNodes - 1) }, (_, i) => `n${i}`),
  );
  if (hasBatches) addBatches(rng, first);
  const edited = grow(structuredClone(first.slice(0, -1)), ["x0", "x1"]);
  rng.pick(edited).params.argv[0] = "edited";
  const parse = (node, rename = (document) => document) => {
    const source = sources.filter(({ name }) => node.some((each) => (each.consumes ?? each.after)?.includes(name)));
    return parseDefinition(
      `${graph.name}.toml`,
      Buffer.from(stringify({ ...rename({ graph, source, node }), pools: api && { api } })),
    );
  };
  const rename = (document) => withRenames(rng, document);
  return [await parse(first), await parse(edited, rename), await parse(first, rename)];
}

/** The simulation begins at midnight on the 15th. */
const calendars = {
  manual: { header: { partition: "daily", start: "2026-09-13" }, partitions: ["20260913", "20260914"] },
  range: {
    header: { partition: "daily", start: "2026-09-11" },
    partitions: ["20260911", "20260912", "20260913", "20260914"],
  },
  minutes: {
    header: { partition: "minutely", start: "2026-09-15", schedule: "* * * * *" },
    partitions: ["20260915T0000", "20260915T0001"],
  },
  current: {
    header: { partition: "hourly", start: "2026-09-15", schedule: "* * * * *", current: true },
    partitions: ["20260915T00"],
  },
};

const ways = [{}, {}, { all: true }, { all: true }, { optional: true }, { all: true, optional: true }];

/** One or two graphs, of which the second may read the first. Each has its definitions, and the partitions that people ask for. */
export async function randomGraphs(rng, { isScheduled, hasDaemons, api }) {
  const hasBatches = rng.chance(0.3);
  const calendar =
    calendars[isScheduled ? rng.pick(["minutes", "minutes", "current"]) : hasBatches ? "range" : "manual"];
  const graphs = [];
  for (const name of ["a", "b"].slice(0, rng.between(1, 2))) {
    const header = { name, ...calendar.header };
    const timeout = rng.pick([undefined, "40s"]);
    const sources = [];
    if (name === "b" && rng.chance(0.6)) sources.push({ name: "other", asset: "a_root", timeout, ...rng.pick(ways) });
    if (sources.length > 0 && hasDaemons && rng.chance(0.5)) {
      Object.assign(header, { schedule: undefined, current: undefined, trigger: rng.pick(["sources", "any_source"]) });
      header.refresh = sources[0].optional || rng.chance(0.5);
      // Every period would be ready at once, so `all` starts none.
      if (sources[0].all) Object.assign(header, calendar.header, { trigger: undefined, refresh: true });
      if (rng.chance(0.5)) header.debounce = "5s";
    } else if (rng.chance(0.2)) sources.push({ name: "before", asset: `${name}_root`, offset: -1, timeout });
    if (header.schedule && rng.chance(0.5)) header.catchup = "1h";
    if (header.schedule && !header.current && rng.chance(0.3)) header.lookback = 1;
    if (rng.chance(0.2)) header.max_active_runs = hasBatches ? 2 : 1;
    const definitions = await randomDefinitions(
      rng,
      header,
      sources,
      isScheduled || hasBatches ? 4 : 8,
      api,
      hasBatches,
    );
    graphs.push({
      name,
      header,
      definitions,
      partitions: calendar.partitions.slice(0, hasBatches ? 4 : rng.between(1, 2)),
    });
  }
  return graphs;
}
