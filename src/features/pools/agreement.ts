// Checks that the graphs which declare a pool give it the same limit and rate.
import type { Graph } from "../../core/graph/graph.js";
import { isSameRate, parseRate } from "../../core/pools/rate.js";
import type { DeclaredPool } from "../../core/records/records.js";
import { lastKeyPart } from "../../core/records/store-keys.js";
import { readPoolRules } from "../../storage/records/pool-rules.js";
import type { Records } from "../../storage/records/records.js";
import { UserError } from "../../util/errors.js";
import { quote } from "../../util/text.js";

type Declarer = Pick<Graph, "name" | "pools">;

const describe = ({ limit, rate }: DeclaredPool): string =>
  [limit === undefined ? [] : `limit ${limit}`, rate === undefined ? [] : `rate ${rate}`].flat().join(" and ");

const agree = (a: DeclaredPool, b: DeclaredPool): boolean =>
  a.limit === b.limit && isSameRate(parseRate(a.rate ?? ""), parseRate(b.rate ?? ""));

/** Describes the first pool on which a graph disagrees with one of `others`. */
export function disagreement(graph: Declarer, others: readonly Declarer[]): string | undefined {
  for (const own of graph.pools ?? []) {
    for (const { name, pools } of others) {
      const theirs = pools?.find(({ pool }) => pool === own.pool);
      if (theirs && !agree(own, theirs))
        return `${graph.name} gives the pool ${quote(own.pool)} the ${describe(own)}, but ${name} gives it the ${describe(theirs)}`;
    }
  }
  return undefined;
}

const publishedDeclarers = async (records: Records): Promise<Declarer[]> =>
  (await records.listGraphs()).map(({ key, value }) => ({ name: lastKeyPart(key), pools: value.pools }));

/** @throws UserError if a graph disagrees with another, as that will be once those in `together` are published too. */
export async function checkPoolsAgree(records: Records, graph: Graph, together: readonly Graph[]): Promise<void> {
  if (!graph.pools?.length) return;
  const replaced = new Set([graph, ...together].map(({ name }) => name));
  const staying = (await publishedDeclarers(records)).filter(({ name }) => !replaced.has(name));
  const problem = disagreement(graph, [...together.filter(({ name }) => name !== graph.name), ...staying]);
  if (problem)
    throw new UserError(
      `${problem}; make them agree and publish both in one command, declare the pool in only one, or add --force to have both hold`,
    );
}

/** Returns a warning if a file that is run directly disagrees with what is published, which holds too. */
export async function poolWarnings(records: Records, graph: Graph): Promise<string[]> {
  if (!graph.pools?.length) return [];
  const published = await publishedDeclarers(records.production ?? records);
  const others = published.map(({ name, pools }) => ({ name: `the published ${name}`, pools }));
  const problem = disagreement(graph, others);
  return problem ? [`${problem}; both hold for this run`] : [];
}

/** Returns a warning for each limit of a published graph that `freshet pool` holds down, perhaps since long ago. */
export async function heldDownWarnings(records: Records, graph: Graph): Promise<string[]> {
  if (!graph.pools?.length) return [];
  const rules = await readPoolRules(records);
  return graph.pools.flatMap(({ pool }) => {
    const { limit, declaredLimit } = rules.termsOf(pool);
    return declaredLimit === undefined || limit === declaredLimit
      ? []
      : `the pool ${quote(pool)} keeps the limit ${limit} that "freshet pool" gave it; for the declared ${declaredLimit}, run "freshet pool ${pool} --no-limit"`;
  });
}
