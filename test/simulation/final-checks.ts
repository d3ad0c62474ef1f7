// The conditions that must hold once faults have stopped and enough time has passed. The checks return the violations.

import { isDeepStrictEqual } from "node:util";
import { expectedReadiness } from "./oracle.js";
import { originalCount, resultIn } from "./results.js";
import { countIn, runKey } from "./write-history.js";

const minuteMs = 60_000;
const firstMs = Date.UTC(2026, 8, 15);

/** Tells whether `all` has no partition yet, or may have one that has never passed its checks. */
function isWholeAwaited({ history, graphs }, runs) {
  const results = (run) =>
    history.recordsOf(run.id).filter(({ node, status }) => node === "root" && status === "succeeded");
  const made = runs.filter((run) => results(run).length > 0);
  const isUnchecked = (run) => {
    const { checks } = graphs.get(run.definition).byId.get("root");
    return checks.some((node) => node.check.severity === "error" && history.stateOf(run, node) !== "succeeded");
  };
  const isSkipUndone = (run) =>
    history.currentRecord(run, { id: "root" })?.status !== "succeeded" && results(run).every(({ skipped }) => skipped);
  return made.every(isSkipUndone) || made.some(isUnchecked);
}

/** Tells whether a source's consumer can only wait. */
function isAwaited(checker, consumer, source) {
  const { history, graphs } = checker;
  const { start_ms, end_ms } = consumer.bounds;
  const atMs = start_ms + source.offset * (end_ms - start_ms);
  const runs = [...history.under(`swale.runs.${source.asset.split("_")[0]}.`)].map(([, run]) => run);
  const run = runs.find(({ bounds }) => bounds.start_ms === atMs);
  if (source.timeout || source.isOptional || run?.state === "expired") return false;
  if (source.isAll) return isWholeAwaited(checker, runs);
  if (!run) return true;
  const producer = graphs.get(run.definition).byId.get("root");
  const checks = producer.checks.filter(({ check }) => check.severity === "error");
  const isDone = (node) => ["succeeded", "skipped"].includes(history.stateOf(run, node));
  if (history.stateOf(run, producer) !== "skipped") return ![producer, ...checks].every(isDone);
  // A graph's own past reaches further back over a skip, as far as the graph's start.
  const isFirst =
    history.run({ graph: source.asset.split("_")[0], partition: graphs.get(run.definition).start }) === run;
  return source.offset < 0 && !isFirst && isAwaited(checker, run, source);
}

function isWaitingRightly(checker, run, node) {
  const taskState = checker.history.values.get(`freshet.claims.${run.id}.${node.id}`);
  return taskState?.for === "source" && node.sources.some((source) => isAwaited(checker, run, source));
}

/** Tells whether a run is active and has nothing to do until a source is ready. */
export function waitsForSources({ checker }, name) {
  const run = checker.history.run(name);
  if (run?.state !== "active") return false;
  const ready = checker.graphs
    .get(run.definition)
    .nodes.filter((node) => checker.history.stateOf(run, node) === "ready");
  return ready.length > 0 && ready.every((node) => isWaitingRightly(checker, run, node));
}

function* disagreeingAssets(checker, { graph, partition }, node) {
  const { values } = checker.history;
  const own = values.get(`swale.tasks.${graph}.${partition}.${node.id}`);
  if (own) checker.count("several assets");
  for (const asset of node.assetIds)
    if (values.get(`swale.assets.${asset}.${partition}`)?.rerun !== own?.rerun)
      yield `${asset} disagrees with ${node.name}`;
}

/** Checks that a handler whose rule holds was last submitted with its upstreams' current outcomes. */
function* unhandledOutcomes({ history }, run, node) {
  const { submittedIn, outcome } =
    history.tasks.get(`freshet.claims.${run.id}.${node.id} r${countIn(run, node)}`) ?? {};
  if (!submittedIn || outcome?.status !== "succeeded" || outcome.marked || outcome.restored) return;
  if (expectedReadiness(node, history.statusIn(run)) !== "ready") return;
  for (const upstream of node.upstreams) {
    const record = history.currentRecord(run, upstream);
    if (!record || (node.rule === "one_failed" && record.status !== "failed")) continue;
    // With a cutoff, the same output again is no change.
    const handled = history.records.get(`${run.id} ${upstream.id} ${countIn(submittedIn, upstream)}`);
    const isSame = handled?.version !== undefined && handled.version === record.version;
    if (countIn(submittedIn, upstream) < originalCount(record) && !isSame)
      yield `${node.name} has not run for ${record.run_id}`;
  }
}

function* problemsOfRun(sim, name, run) {
  const { checker } = sim;
  const { nodes } = checker.graphs.get(run.definition);
  if (waitsForSources(sim, name)) return checker.count("run left waiting");
  // Only a daemon, or the next command that serves it, finishes what a cancelled run was recording.
  if (run.state === "cancelled" && sim.services.length === 0) return;
  for (const node of nodes) if (node.assets.length > 1) yield* disagreeingAssets(checker, name, node);
  if (run.state === "cancelled") return;
  for (const node of nodes) if (node.rearms) yield* unhandledOutcomes(checker, run, node);
  const states = nodes.map((node) => checker.history.stateOf(run, node));
  if (states.includes("skipped")) checker.count("node skipped");
  const counts = (state, at) => state === "cancelled" || (state === "failed" && nodes[at].check?.severity !== "warn");
  const hasWork = states.includes("ready") || states.includes("waiting");
  if (hasWork || run.state !== (states.some(counts) ? "failed" : "complete"))
    yield `is ${run.state}, with nodes that are ${states}`;
}

function* problemsOfBackfills(sim) {
  const { history, backfills } = sim.checker;
  for (const [key, { graph, state, open }] of history.under("freshet.backfills.")) {
    const isHeldUp = open.length > 0 && open.every((partition) => waitsForSources(sim, { graph, partition }));
    if (state === "active" && !isHeldUp) yield `${key} is still active`;
    for (const { partition } of ["complete", "failed"].includes(state)
      ? (backfills.get(key.split(".")[2])?.work ?? [])
      : [])
      if (!history.run({ graph, partition })) yield `${key} passed over ${partition}`;
  }
}

function* garbage({ history }) {
  for (const [key, value] of history.values) {
    const [, family, id] = key.split(".");
    const run = history.runs.get(["claims", "history", "epochs"].includes(family) ? id : value.run);
    if (run?.hasExpired && !history.late.has(key)) yield `${key} has outlasted its run`;
  }
}

export function unfinishedWork(sim) {
  const { checker } = sim;
  const problems = checker.attempts.running.size > 0 ? ["an attempt is still running"] : [];
  for (const [key, run] of checker.history.under("swale.runs.")) {
    const [, , graph, partition] = key.split(".");
    if (run.state === "expired") continue;
    for (const problem of problemsOfRun(sim, { graph, partition }, run)) problems.push(`${key} ${problem}`);
  }
  return [...problems, ...problemsOfBackfills(sim), ...garbage(checker)];
}

/** Reports the ticks that were never applied. Each schedule fires every minute. */
export function missingTicks(sim, untilMs) {
  const problems = [];
  for (const { name, header } of sim.graphs.filter(({ header }) => header.schedule)) {
    const runs = [...sim.checker.history.under(`swale.runs.${name}.`)].map(([, run]) => run);
    for (let atMs = firstMs + minuteMs; atMs <= untilMs; atMs += minuteMs) {
      const isHeldUp = header.current && waitsForSources(sim, { graph: name, partition: "20260915T00" });
      const isApplied = (run) => (header.current ? isHeldUp || run.fired_at_ms >= atMs : run.bounds.end_ms === atMs);
      if (!runs.some(isApplied)) problems.push(`${name} missed its tick at ${new Date(atMs).toISOString()}`);
    }
  }
  return problems;
}

export function losses({ history, promises, backfills }, hasRetention) {
  const problems = [];
  for (const { name, id, what, holds } of promises) {
    const run = history.run(name);
    if (!history.runs.get(id)?.hasExpired && !(run && holds(run))) problems.push(`${runKey(name)} lost its ${what}`);
  }
  for (const id of hasRetention ? [] : backfills.keys())
    if (!history.values.has(`freshet.backfills.${id}`)) problems.push(`the backfill ${id} is lost`);
  for (const { key, ...head } of history.records.values()) {
    const record = resultIn(head);
    const dirs = [key, `freshet.history.${record.run}.${record.node}.${record.rerun}`];
    const isKept = dirs.some((place) => isDeepStrictEqual(resultIn(history.values.get(place)), record));
    if (hasRetention && history.isReplaced(record)) continue;
    if (!isKept && !history.runs.get(record.run).hasExpired) problems.push(`${record.run_id} is lost`);
  }
  return problems;
}
