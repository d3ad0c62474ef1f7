// Prometheus gauges. Each scrape reads them from the store, so every server of a store reports the same values.

import { Gauge, Registry } from "prom-client";
import { perSecond } from "../core/pools/rules.js";
import { storeKeys } from "../core/records/store-keys.js";
import { leaseHolder } from "../engine/coordination/lease-holders.js";
import { assetStatus } from "../features/assets/catalogue.js";
import { listBackfills } from "../features/backfills/status.js";
import type { AppContext } from "../features/context.js";
import { graphStatuses } from "../features/graphs/status.js";
import { HealthReport } from "../features/health/asset-health.js";
import { liveHeartbeats, poolStatuses } from "../features/pools/pools.js";

type Labels = Readonly<Record<string, string>>;

const seconds = (time: string | undefined): number | undefined =>
  time === undefined ? undefined : Date.parse(time) / 1000;

export async function metricsResponse(app: AppContext, version: string, streams: number): Promise<Response> {
  const registry = new Registry();
  const gauge = (name: string, help: string, ...labelNames: string[]) => {
    const metric = new Gauge({ name, help, labelNames, registers: [registry] });
    return (labels: Labels, value: number | boolean | undefined): void => {
      if (value !== undefined) metric.inc(labels, Number(value));
    };
  };
  gauge("freshet_build_info", "The server's version", "version")({ version }, 1);
  gauge("process_resident_memory_bytes", "The server's resident memory")({}, process.memoryUsage.rss());
  gauge("freshet_event_streams", "The event streams that this server has open")({}, streams);
  const daemon = await leaseHolder(app.records, app.platform, storeKeys.daemonLease);
  gauge("freshet_scheduling", "Whether a daemon is scheduling")({}, daemon !== undefined);

  const runs = gauge("freshet_runs", "Runs in the store", "graph", "state");
  const missed = gauge("freshet_missed_partitions", "Partitions that a schedule left without a run", "graph");
  const failed = gauge("freshet_latest_run_failed", "Whether the run of the latest partition failed", "graph");
  const paused = gauge("freshet_graph_paused", "Whether a schedule is paused", "graph");
  const tick = gauge("freshet_next_firing_timestamp_seconds", "The time of a schedule's next tick", "graph");
  for (const status of await graphStatuses(app)) {
    const { graph } = status;
    for (const state of ["active", "complete", "failed", "cancelled", "expired"] as const)
      runs({ graph, state }, status[state]);
    missed({ graph }, status.missed);
    failed({ graph }, status.latest?.state === "failed");
    paused({ graph }, status.paused ?? false);
    tick({ graph }, seconds(status.next_firing));
  }

  const tasks = gauge("freshet_tasks", "Tasks that have no outcome yet", "pool", "state");
  const slots = gauge("freshet_pool_slots", "The slots of the processes that serve a pool", "pool");
  const limit = gauge("freshet_pool_limit", "The most tasks of a pool that run at once, in all processes", "pool");
  const rate = gauge("freshet_pool_rate_per_second", "The rate of a pool", "pool");
  for (const status of await poolStatuses(app)) {
    for (const state of ["pending", "scheduled", "running"] as const)
      tasks({ pool: status.pool, state }, status[state]);
    slots({ pool: status.pool }, status.slots);
    limit({ pool: status.pool }, status.limit);
    rate({ pool: status.pool }, perSecond(status.rate));
  }
  const processes = gauge("freshet_processes", "Live processes that use the store", "role");
  for (const { role = "run" } of (await liveHeartbeats(app)).values()) processes({ role }, 1);
  const backfills = gauge("freshet_backfills", "Backfills in the store", "graph", "state");
  for (const { graph, state } of await listBackfills(app)) backfills({ graph, state }, 1);

  const late = gauge("freshet_asset_late", "Whether an asset is past its fresh_within", "asset");
  const materialized = gauge(
    "freshet_asset_made_timestamp_seconds",
    "When an asset with a fresh_within last got its newest data",
    "asset",
  );
  const until = gauge("freshet_asset_fresh_until_timestamp_seconds", "When an asset becomes, or became, late", "asset");
  const health = await HealthReport.of(app);
  for (const [asset, [graph, node]] of health.catalogue.producers) {
    if (node.freshWithinMs === undefined) continue;
    const { freshness, made_at, fresh_until } = await assetStatus(app, graph, node, asset, []);
    late({ asset }, freshness === "late");
    materialized({ asset }, seconds(made_at));
    until({ asset }, seconds(fresh_until));
  }

  const checks = gauge(
    "freshet_check_failed_partitions",
    "Examined runs in which a check failed",
    "asset",
    "check",
    "severity",
  );
  const examined = gauge(
    "freshet_runs_examined",
    "How many of a graph's latest runs were examined for failed checks",
    "graph",
  );
  for (const graph of health.catalogue.graphs.filter(({ nodes }) => nodes.some(({ check }) => check))) {
    const { runs, byNode } = await health.problemsOf(graph);
    examined({ graph: graph.name }, runs.length);
    for (const { name, check } of graph.nodes) {
      if (!check) continue;
      const countOf = (wanted: string): number => byNode.get(name)?.filter(({ state }) => state === wanted).length ?? 0;
      const labels = { asset: check.asset, check: name };
      checks({ ...labels, severity: "error" }, countOf("failed"));
      if (check.severity === "warn") checks({ ...labels, severity: "warn" }, countOf("warned"));
    }
  }
  return new Response(await registry.metrics(), { headers: { "content-type": registry.contentType } });
}
