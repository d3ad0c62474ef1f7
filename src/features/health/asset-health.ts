// Judges the health of assets, as the worst state that their newest data and their graphs' recent runs show.

import { assetIdIn, type Graph, type Node } from "../../core/graph/graph.js";
import { afterAllTimes } from "../../core/partitions/partition-keys.js";
import { storeKeys } from "../../core/records/store-keys.js";
import {
  type AssetHealth,
  type AssetState,
  assetStates,
  type CheckHealth,
  type CheckStatus,
} from "../../core/statuses.js";
import { getTrimmed } from "../../storage/records/trimmed-records.js";
import { memoize } from "../../util/collections/memoize.js";
import { reachable } from "../../util/collections/reachable.js";
import {
  type AssetCatalogue,
  type AssetProducer,
  assetCatalogue,
  assetStatus,
  upstreamsIn,
} from "../assets/catalogue.js";
import type { AppContext } from "../context.js";
import { shownLastGood } from "../runs/last-good.js";
import { type Blockers, findBlockers } from "./blockers.js";
import { countIfCut, problemsAmong, type RecentProblem, recentRuns } from "./recent-runs.js";
import { type RecentStaleness, StaleSources, stalenessAmong } from "./recent-staleness.js";

type Facts = Omit<AssetHealth, "state">;

function stateOf(facts: Facts): AssetState {
  const failed = facts.checks.filter(({ state }) => state === "failed");
  const applies: Record<AssetState, unknown> = {
    failed: facts.failed_partitions ?? failed.find(({ severity }) => severity === "error"),
    blocked: facts.blocked_by,
    late: facts.freshness === "late",
    warning: failed[0],
    stale: facts.stale,
    cancelled: facts.cancelled_partition ?? facts.checks.find(({ state }) => state === "cancelled"),
    skipped: facts.skipped_partition,
    fresh: facts.freshness === "fresh",
    made: facts.made_at,
    missing: true,
  };
  return assetStates.find((state) => applies[state]) ?? "missing";
}

/** Adds recent runs to a check's status. A failure or cancel outweighs the newest data, and an error a warning. */
function withFailures(
  newest: CheckStatus,
  problems: readonly RecentProblem[],
  blocked: readonly string[],
): CheckHealth {
  const failures = problems.filter(({ state }) => state === "failed" || state === "warned");
  const worst = failures.find(({ state }) => state === "failed") ?? failures[0];
  const hasFailed = newest.state === "failed";
  const known = { ...newest, newest_state: newest.state, holds_up: blocked.length > 0 ? blocked : undefined };
  if (!worst) {
    if (hasFailed) return { ...known, failed_partitions: newest.keys ?? 1 };
    const partition = problems.find(({ state }) => state === "unchecked")?.listed.partition;
    if (partition === undefined) return known;
    return { ...known, state: "cancelled", partition, keys: newest.state === "cancelled" ? newest.keys : undefined };
  }
  const severity = worst.state === "failed" ? "error" : "warn";
  return {
    ...known,
    state: "failed",
    severity: hasFailed && newest.severity === "error" ? "error" : severity,
    ...(hasFailed && newest.partition !== undefined && newest.severity === severity
      ? {}
      : { partition: worst.listed.partition, error: worst.error, keys: undefined }),
    failed_partitions: Math.max(failures.length, (hasFailed && newest.keys) || 0),
  };
}

/** Judges assets for one report. It caches each graph's runs, so create a new one for the next report. */
export class HealthReport {
  readonly runsOf = memoize((graph: string) =>
    recentRuns(this.app, graph, this.catalogue.graphs.find(({ name }) => name === graph)?.partitioning),
  );
  readonly problemsOf = memoize(async (graph: Graph) => problemsAmong(this.app, graph, await this.runsOf(graph.name)));
  private readonly ownStalenessOf = memoize(async (graph: Graph) =>
    stalenessAmong(this.app, graph, await this.runsOf(graph.name)),
  );
  readonly stalenessOf = memoize((graph: Graph): Promise<RecentStaleness> => this.sources.addTo(graph));
  private readonly sources: StaleSources;

  private constructor(
    readonly app: AppContext,
    readonly catalogue: AssetCatalogue,
  ) {
    this.sources = new StaleSources(app, catalogue, this.ownStalenessOf);
  }

  static async of(app: AppContext): Promise<HealthReport> {
    return new HealthReport(app, await assetCatalogue(app));
  }

  /** Returns the sorted names of the assets that pass a filter. */
  assets(wanted: (node: Node, graph: Graph, asset: string) => boolean = () => true): string[] {
    return [...this.catalogue.producers].flatMap(([asset, [graph, node]]) => (wanted(node, graph, asset) ? asset : []));
  }

  /** Returns the health of the assets. Without `judgesStaleness` it reads no file and reports nothing as stale. */
  async judge(assets: readonly string[], judgesStaleness = true): Promise<AssetHealth[]> {
    const { producers } = this.catalogue;
    const above = reachable(assets, (asset) => upstreamsIn(this.catalogue, asset));
    const causes = new Set([...above].flatMap((asset) => producers.get(asset)?.[0] ?? []));
    const blockers = await findBlockers(this.app, this.catalogue.graphs, causes, this.problemsOf);
    const judged: AssetHealth[] = [];
    for (const asset of assets) {
      const producer = producers.get(asset);
      const facts = producer && (await this.factsOf(asset, producer, blockers, judgesStaleness));
      if (facts) judged.push({ ...facts, state: stateOf(facts) });
    }
    return judged;
  }

  private async factsOf(
    asset: string,
    [graph, node]: AssetProducer,
    blockers: Blockers,
    judgesStaleness: boolean,
  ): Promise<Facts> {
    const status = await assetStatus(this.app, graph, node, asset, this.catalogue.downstream.get(asset));
    const problems = await this.problemsOf(graph);
    const staleness = judgesStaleness ? await this.stalenessOf(graph) : undefined;
    const stale = [...(staleness?.byPartition ?? [])].filter(([, { results }]) => results.has(node.name));
    const own = problems.byNode.get(node.name) ?? [];
    const failed = own.filter(({ state }) => state === "failed").map(({ listed }) => listed.partition);
    const blocked_by = blockers.byAsset.get(asset);
    // In a graph with periods, a run with a custom name says nothing about the asset.
    const counts = (partition: string): boolean => graph.partitioning.kind === "none" || partition < afterAllTimes;
    const newest = own.filter(({ isNewest, listed }) => isNewest && counts(listed.partition));
    const newestIn = (...states: RecentProblem["state"][]): string | undefined =>
      newest.find(({ state }) => states.includes(state))?.listed.partition;
    const cancelled_partition = blocked_by ? newestIn("cancelled") : newestIn("cancelled", "blocked");
    const partition = status.failed_partition ?? failed[0] ?? cancelled_partition;
    const { records } = this.app;
    const head = partition && (await getTrimmed(records, storeKeys.asset(assetIdIn(node, asset), partition)));
    const lastGood = head && (await shownLastGood(records, head.value));
    return {
      ...status,
      last_good: lastGood ? { ...lastGood, partition } : undefined,
      earlier_failed_partition: status.failed_partition === undefined ? failed[0] : undefined,
      failed_partitions: new Set([status.failed_partition ?? [], failed].flat()).size || undefined,
      skipped_partition: newestIn("skipped") ?? status.skipped_partition,
      cancelled_partition,
      blocked_by,
      stale: stale[0]?.[1].results.get(node.name),
      stale_partition: stale[0]?.[0],
      stale_partitions: stale.length || undefined,
      checks: status.checks.map((check) =>
        withFailures(check, problems.byNode.get(check.check) ?? [], blockers.blockedBy(graph.name, check.check)),
      ),
      runs_examined: countIfCut(problems),
      runs_examined_for_staleness: staleness && countIfCut(staleness),
    };
  }
}
