// Decides which limit and rates hold for a pool. Graphs and `freshet pool` may each set some, and all of those hold.
import { getOrCreate } from "../../util/collections/get-or-create.js";
import type { DeclaredPool } from "../records/records.js";
import type { RunView } from "../runs/run-view.js";
import { isSameRate, parseRate, type Rate } from "./rate.js";

export interface PoolTerms {
  /** How many tasks may run at once, in all processes together. */
  readonly limit: number | undefined;
  /** The lowest limit that a graph declares. It is also the default for each process's slots. */
  readonly declaredLimit: number | undefined;
  /** There are several only while graphs disagree. */
  readonly rates: readonly Rate[];
}

const noTerms: PoolTerms = { limit: undefined, declaredLimit: undefined, rates: [] };

const lower = (a: number | undefined, b: number | undefined): number | undefined =>
  a === undefined || b === undefined ? (a ?? b) : Math.min(a, b);

function withDeclared(terms: PoolTerms, { limit, rate }: DeclaredPool): PoolTerms {
  const parsed = rate === undefined ? undefined : parseRate(rate);
  const isNew = parsed && !terms.rates.some((each) => isSameRate(each, parsed));
  return {
    limit: lower(terms.limit, limit),
    declaredLimit: lower(terms.declaredLimit, limit),
    rates: isNew ? [...terms.rates, parsed] : terms.rates,
  };
}

export const isLimited = ({ limit, rates }: PoolTerms): boolean => limit !== undefined || rates.length > 0;

export const describeRates = (rates: readonly Rate[]): string | undefined =>
  rates.map(({ text }) => text).join(" and ") || undefined;

/** Returns the lowest of the rates that `describeRates` has described, in turns a second. */
export function perSecond(described: string | undefined): number | undefined {
  const rates = described?.split(" and ").flatMap((text) => parseRate(text) ?? []);
  return rates && Math.min(...rates.map(({ count, periodMs }) => (1000 * count) / periodMs));
}

export class PoolRules {
  /** The limits from `freshet pool`, and the pools that published graphs declare, by the store keys of their records. */
  private readonly byCommand = new Map<string, DeclaredPool>();
  private readonly byGraph = new Map<string, readonly DeclaredPool[]>();
  private merged: Map<string, { terms: PoolTerms; isDeclared: boolean }> | undefined;

  setLimit(key: string, limit: DeclaredPool | undefined): void {
    if (limit) this.byCommand.set(key, limit);
    else this.byCommand.delete(key);
    this.merged = undefined;
  }

  /** Notes what a published graph declares. Returns false if that cannot have changed any terms. */
  setDeclared(key: string, pools: readonly DeclaredPool[] | undefined): boolean {
    if (pools) this.byGraph.set(key, pools);
    else if (!this.byGraph.delete(key)) return false;
    this.merged = undefined;
    return true;
  }

  /** The pools that have terms in the store. */
  get pools(): string[] {
    return [...this.merge().keys()];
  }

  /**
   * Returns the terms for a task whose definition declares `own`. Those of a file that is run directly always hold. Those
   * of a definition that was published give way to what is published now, so that a change reaches the active runs.
   */
  termsOf(pool: string, own: readonly DeclaredPool[] = [], wasPublished = false): PoolTerms {
    const { terms = noTerms, isDeclared = false } = this.merge().get(pool) ?? {};
    const declared =
      own.length === 0 || (wasPublished && isDeclared) ? undefined : own.find((each) => each.pool === pool);
    return declared ? withDeclared(terms, declared) : terms;
  }

  private merge(): NonNullable<PoolRules["merged"]> {
    if (this.merged) return this.merged;
    const merged: PoolRules["merged"] = new Map();
    for (const { pool, limit } of this.byCommand.values())
      merged.set(pool, { terms: { ...noTerms, limit }, isDeclared: false });
    for (const declared of [...this.byGraph.values()].flat()) {
      const { terms } = getOrCreate(merged, declared.pool, () => ({ terms: noTerms, isDeclared: true }));
      merged.set(declared.pool, { terms: withDeclared(terms, declared), isDeclared: true });
    }
    this.merged = merged;
    return merged;
  }
}

/** Returns the terms that hold for a run's tasks. */
export const termsInRun = (rules: PoolRules, { graph, run }: RunView, pool: string): PoolTerms =>
  rules.termsOf(pool, graph.pools, run.file === undefined && run.branch === undefined);
