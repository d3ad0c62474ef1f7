// The conditions that must hold once faults have stopped and enough time has passed. The checks return the violations.
import { isDeepStrictEqual } from "node:util";
import { countIn, runKey } from "./ledger.js";
import { ruleByTheBook } from "./oracle.js";

const minuteMs = 60_000;
const firstMs = Date.UTC(2026, 8, 15);

/** Tells whether a source's consumer can only wait. */
function isAwaited({ ledger, graphs }, consumer, source) {
  const { start_ms, end_ms } = consumer.bounds;
  const atMs = start_ms + source.offset * (end_ms - start_ms);
  const runs = [...ledger.under(`swale.runs.${source.asset.split("_")[0]}.`)].map(([, run]) => run);
  const run = runs.find(({ bounds }) => bounds.start_ms === atMs);
  if (source.timeout || run?.state === "expired") return false;
  if (!run) return true;
  const maker = graphs.get(run.definition).byName.get("root");
  const checks = maker.checks.filter(({ check }) => check.severity === "error");
  const isMade = (node) => ["succeeded", "skipped"].includes(ledger.stateOf(run, node));
  return ledger.stateOf(run, maker) !== "skipped" && ![maker, ...checks].every(isMade);
}

function isWaitingRightly(referee, run, node) {
  const claim = referee.ledger.values.get(`freshet.claims.${run.id}.${node.name}`);
  return claim?.for === "source" && node.sources.some((source) => isAwaited(referee, run, source));
}

/** Tells whether a run is active and has nothing to do until a source is ready. */
export function waitsForSources({ referee }, name) {
  const run = referee.ledger.run(name);
  if (run?.state !== "active") return false;
  const ready = referee.graphs
    .get(run.definition)
    .nodes.filter((node) => referee.ledger.stateOf(run, node) === "ready");
  return ready.length > 0 && ready.every((node) => isWaitingRightly(referee, run, node));
}

function* disagreeingAssets(referee, { graph, partition }, node) {
  const { values } = referee.ledger;
  const own = values.get(`swale.tasks.${graph}.${partition}.${node.name}`);
  if (own) referee.count("several assets");
  for (const asset of node.assets)
    if (values.get(`swale.assets.${asset}.${partition}`)?.rerun !== own?.rerun)
      yield `${asset} disagrees with ${node.name}`;
}

/** Checks that a handler whose rule holds was last submitted with its upstreams' current outcomes. */
function* unheardOutcomes({ ledger }, run, node) {
  const { submittedIn, outcome } =
    ledger.tasks.get(`freshet.claims.${run.id}.${node.name} r${countIn(run, node)}`) ?? {};
  if (!submittedIn || outcome?.status !== "succeeded" || outcome.marked) return;
  if (ruleByTheBook(node, ledger.statusIn(run)) !== "ready") return;
  for (const upstream of node.upstreams) {
    const record = ledger.currentRecord(run, upstream);
    if (!record || (node.rule === "one_failed" && record.status !== "failed")) continue;
    // With a cutoff, the same output again is no change.
    const heard = ledger.records.get(`${run.id} ${upstream.name} ${countIn(submittedIn, upstream)}`);
    const isSame = heard?.version !== undefined && heard.version === record.version;
    if (countIn(submittedIn, upstream) !== record.rerun && !isSame)
      yield `${node.name} has not run for ${record.run_id}`;
  }
}

function* troublesOfRun(site, name, run) {
  const { referee } = site;
  const { nodes } = referee.graphs.get(run.definition);
  if (waitsForSources(site, name)) return referee.count("run left waiting");
  // Only a daemon, or the next command that serves it, finishes what a cancelled run was recording.
  if (run.state === "cancelled" && site.services.length === 0) return;
  for (const node of nodes) if (node.assets.length > 1) yield* disagreeingAssets(referee, name, node);
  if (run.state === "cancelled") return;
  for (const node of nodes) if (node.rearms) yield* unheardOutcomes(referee, run, node);
  const states = nodes.map((node) => referee.ledger.stateOf(run, node));
  if (states.includes("skipped")) referee.count("node skipped");
  const counts = (state, at) => state === "cancelled" || (state === "failed" && nodes[at].check?.severity !== "warn");
  const hasWork = states.includes("ready") || states.includes("waiting");
  if (hasWork || run.state !== (states.some(counts) ? "failed" : "complete"))
    yield `is ${run.state}, with nodes that are ${states}`;
}

function* troublesOfBackfills(site) {
  const { ledger, backfills } = site.referee;
  for (const [key, { graph, state, open }] of ledger.under("freshet.backfills.")) {
    const isHeldUp = open.length > 0 && open.every((partition) => waitsForSources(site, { graph, partition }));
    if (state === "active" && !isHeldUp) yield `${key} is still active`;
    for (const { partition } of ["complete", "failed"].includes(state)
      ? (backfills.get(key.split(".")[2])?.work ?? [])
      : [])
      if (!ledger.run({ graph, partition })) yield `${key} passed over ${partition}`;
  }
}

function* litter({ ledger }) {
  for (const [key, value] of ledger.values) {
    const [, family, id] = key.split(".");
    const run = ledger.runs.get(["claims", "history", "epochs"].includes(family) ? id : value.run);
    if (run?.hasExpired && !ledger.late.has(key)) yield `${key} has outlasted its run`;
  }
}

export function unsettled(site) {
  const { referee } = site;
  const troubles = referee.attempts.running.size > 0 ? ["an attempt is still running"] : [];
  for (const [key, run] of referee.ledger.under("swale.runs.")) {
    const [, , graph, partition] = key.split(".");
    if (run.state === "expired") continue;
    for (const trouble of troublesOfRun(site, { graph, partition }, run)) troubles.push(`${key} ${trouble}`);
  }
  return [...troubles, ...troublesOfBackfills(site), ...litter(referee)];
}

/** Reports the ticks that were never applied. Each schedule fires every minute. */
export function missingTicks(site, untilMs) {
  const troubles = [];
  for (const { name, header } of site.graphs.filter(({ header }) => header.schedule)) {
    const runs = [...site.referee.ledger.under(`swale.runs.${name}.`)].map(([, run]) => run);
    for (let atMs = firstMs + minuteMs; atMs <= untilMs; atMs += minuteMs) {
      const isHeldUp = header.current && waitsForSources(site, { graph: name, partition: "20260915T00" });
      const isApplied = (run) => (header.current ? isHeldUp || run.fired_at_ms >= atMs : run.bounds.end_ms === atMs);
      if (!runs.some(isApplied)) troubles.push(`${name} missed its firing at ${new Date(atMs).toISOString()}`);
    }
  }
  return troubles;
}

export function losses({ ledger, promises, backfills }, hasRetention) {
  const troubles = [];
  for (const { name, id, what, holds } of promises) {
    const run = ledger.run(name);
    if (!ledger.runs.get(id)?.hasExpired && !(run && holds(run))) troubles.push(`${runKey(name)} lost its ${what}`);
  }
  for (const id of hasRetention ? [] : backfills.keys())
    if (!ledger.values.has(`freshet.backfills.${id}`)) troubles.push(`the backfill ${id} is lost`);
  for (const { key, ...record } of ledger.records.values()) {
    const dirs = [key, `freshet.history.${record.run}.${record.node}.${record.rerun}`];
    const isKept = dirs.some((place) => isDeepStrictEqual(ledger.values.get(place), record));
    if (hasRetention && ledger.isReplaced(record)) continue;
    if (!isKept && !ledger.runs.get(record.run).hasExpired) troubles.push(`${record.run_id} is lost`);
  }
  return troubles;
}
