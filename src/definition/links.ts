// Joins nodes by their edges, and checks what needs more than one node.
import type { Node } from "../model/graph.js";
import { didYouMean, quote } from "../model/text.js";
import type { Draft } from "./node.js";

interface Names {
  readonly nodes: ReadonlyMap<string, Draft>;
  readonly assets: ReadonlyMap<string, Draft>;
}

function indexNames(drafts: readonly Draft[]): Names {
  const nodes = new Map<string, Draft>();
  const assets = new Map<string, Draft>();
  for (const draft of drafts) {
    const { name, asset } = draft.node;
    if (nodes.has(name)) draft.table.fault(["name"], `an earlier node is named ${quote(name)} too`);
    else if (draft.isNamed) nodes.set(name, draft);
    if (asset === undefined) continue;
    const rival = assets.get(asset);
    if (!rival) assets.set(asset, draft);
    else draft.table.fault(["produces"], `the asset ${quote(asset)} is already produced by ${quote(rival.node.name)}`);
  }
  return { nodes, assets };
}

function assetHint(asset: string, { nodes, assets }: Names): string {
  const namesake = nodes.get(asset)?.node;
  if (namesake?.asset !== undefined) return `that is a node; did you mean its asset, ${quote(namesake.asset)}?`;
  if (namesake) return 'that is a task node; give it "produces" to make it an asset';
  return didYouMean(asset, assets.keys()) ?? `add a node with produces = ${quote(asset)}`;
}

function nodeHint(name: string, { nodes, assets }: Names): string | undefined {
  const producer = assets.get(name)?.node;
  return producer
    ? `that is an asset; did you mean its node, ${quote(producer.name)}?`
    : didYouMean(name, nodes.keys());
}

function linkUpstreams({ node, table, consumes, after, mapped }: Draft, names: Names): void {
  const upstreams = new Set<Draft["node"]>();
  for (let position = 0; position < consumes.length; position++) {
    const asset = consumes[position];
    if (asset === undefined) continue;
    const producer = names.assets.get(asset);
    if (producer) upstreams.add(producer.node);
    else
      table.fault(["consumes", position], `no node produces ${quote(asset)}`, { hint: () => assetHint(asset, names) });
  }
  for (let position = 0; position <= after.length; position++) {
    const name = position < after.length ? after[position] : mapped;
    if (name === undefined) continue;
    const earlier = names.nodes.get(name);
    if (earlier) upstreams.add(earlier.node);
    else
      table.fault(position < after.length ? ["after", position] : ["each"], `there is no node ${quote(name)}`, {
        hint: () => nodeHint(name, names),
      });
  }
  for (const upstream of upstreams) {
    node.upstreams.push(upstream);
    upstream.dependents.push(node);
  }
}

function checkMentions({ node, mentions }: Draft, names: Names): void {
  if (mentions.length === 0) return;
  const direct = new Set(node.upstreams.map((upstream) => upstream.name));
  for (const { node: name, reference, table, at } of mentions) {
    if (direct.has(name)) continue;
    const hint = (): string | undefined => {
      const other = names.nodes.get(name)?.node;
      if (!other) return nodeHint(name, names);
      if (node.asset === undefined) return `add ${quote(name)} to "after"`;
      return other.asset === undefined ? assetHint(name, names) : `add ${quote(other.asset)} to "consumes"`;
    };
    table.fault(at, `${quote(reference.text)} names ${quote(name)}, which is not a direct upstream`, {
      within: reference.written,
      hint,
    });
  }
}

/** Cycles that share no node, each in the order in which its nodes would have to run. */
function findCycles(nodes: readonly Node[]): Node[][] {
  // Most graphs are written in order, and then have none.
  if (nodes.every(({ index, upstreams }) => upstreams.every((upstream) => upstream.index < index))) return [];
  const unmet = new Map(nodes.map((node) => [node, node.upstreams.length]));
  const release = (free: Node[]): void => {
    for (const node of free) unmet.delete(node);
    for (const node of free) {
      for (const dependent of node.dependents) {
        const count = unmet.get(dependent);
        if (count === undefined) continue;
        unmet.set(dependent, count - 1);
        if (count === 1 && unmet.delete(dependent)) free.push(dependent);
      }
    }
  };
  release(nodes.filter((node) => node.upstreams.length === 0));

  // Each node that is left waits for another that is left, so walking upstream must come round.
  const cycles: Node[][] = [];
  for (const start of unmet.keys()) {
    const walk = new Set<Node>();
    let node: Node | undefined = start;
    for (; node && !walk.has(node); node = node.upstreams.find((upstream) => unmet.has(upstream))) walk.add(node);
    const path = [...walk];
    cycles.push(path.slice(path.indexOf(node ?? start)).reverse());
    release(path);
  }
  return cycles;
}

function reportCycle(cycle: readonly Node[], drafts: readonly Draft[]): void {
  const [first, last] = [cycle[0], cycle.at(-1)];
  const draft = first && drafts[first.index];
  if (!draft || !last) return;
  const viaAfter = draft.after.indexOf(last.name);
  const viaEdge = viaAfter === -1 ? ["consumes", draft.consumes.indexOf(last.asset)] : ["after", viaAfter];
  const at = draft.mapped === last.name ? ["each"] : viaEdge;
  draft.table.fault(at, `it is in a cycle: ${[...cycle, first].map((node) => node.name).join(" -> ")}`, {
    hint: () => "remove one of these edges",
  });
}

export function link(drafts: readonly Draft[]): void {
  const names = indexNames(drafts);
  for (const draft of drafts) linkUpstreams(draft, names);
  for (const draft of drafts) checkMentions(draft, names);
  for (const cycle of findCycles(drafts.map(({ node }) => node))) reportCycle(cycle, drafts);
}
