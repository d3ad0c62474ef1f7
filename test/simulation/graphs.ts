// Random graph files, with every trigger rule, mapped nodes, retries, rearmed handlers, nodes with several assets and two pools.
import { stringify } from "smol-toml";
import { parseDefinition } from "../../src/definition/toml.js";

function randomNode(dice, graph, name, earlier) {
  const isAsset = dice.chance(0.5);
  const upstreams = earlier.filter((node) => (!isAsset || node.produces) && dice.chance(0.4));
  const node = {
    name,
    operator: "subprocess",
    retries: dice.pick([0, 0, 1, 2]),
    pool: dice.pick(["default", "other"]),
  };
  if (isAsset)
    Object.assign(node, {
      produces: `${graph}_${name}`,
      consumes: upstreams.map((each) => dice.pick([each.produces].flat())),
    });
  else {
    const rule = dice.pick(["all_succeeded", "all_done", "one_failed"]);
    Object.assign(node, { after: upstreams.map((each) => each.name), trigger_rule: rule });
    if (rule !== "all_succeeded" && upstreams.length > 0 && dice.chance(0.4)) node.rearm = true;
  }
  if (isAsset && dice.chance(0.25)) {
    const produces = [`${node.produces}_left`, `${node.produces}_right`];
    return { ...node, produces, params: { argv: ["task", "", "produces", ...produces] } };
  }
  const source = upstreams.find((each) => !each.each && !Array.isArray(each.produces));
  if (dice.chance(0.3)) {
    node.each =
      source && dice.chance(0.6) ? `{{ upstream.${source.name}.items }}` : dice.pick(["[]", "[0]", "[0,1,2,3]"]);
  }
  // A member's item is its position, which tells the referee which member an attempt is.
  const mentions = node.each && source && dice.chance(0.5) ? [`{{ upstream.${source.name} }}`] : [];
  return { ...node, params: { argv: ["task", node.each ? "{{ item }}" : "", ...mentions] } };
}

/** A graph, and an edit of it that changes one node, drops the last and adds two. */
export async function randomDefinitions(dice, name) {
  const grow = (nodes, names) => {
    for (const next of names) nodes.push(randomNode(dice, name, next, nodes));
    return nodes;
  };
  const first = grow(
    [],
    Array.from({ length: dice.between(2, 8) }, (_, i) => `n${i}`),
  );
  const edited = grow(structuredClone(first.slice(0, -1)), ["x0", "x1"]);
  dice.pick(edited).params.argv[0] = "edited";
  const parse = (node) => parseDefinition(`${name}.toml`, Buffer.from(stringify({ graph: { name }, node })));
  return [await parse(first), await parse(edited)];
}
