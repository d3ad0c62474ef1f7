// Simulates one seed: a phase of random requests and faults, and then a phase without faults until all runs finish.
import { setPaused } from "../../src/features/schedules/pause.js";
import { MemoryQueue } from "../support/memory-queue.js";
import { seededRng } from "../support/rng.js";
import { VirtualClock } from "../support/virtual-clock.js";
import { simulateCalls } from "./cloud/calls.js";
import { objectStoreFor } from "./cloud/engine.js";
import { Disk } from "./disk.js";
import { injectFault, randomCloudFaultRates, randomFaultKinds, randomFaultRates, stopFaults } from "./faults.js";
import { losses, missingTicks, unfinishedWork, waitsForSources } from "./final-checks.js";
import { checkStoredIds } from "./graph-renames.js";
import { randomGraphs } from "./graphs.js";
import { InvariantChecker } from "./invariant-checker.js";
import { longestStallMs, SimulatedProcess } from "./process.js";
import { RatedServer, randomTerms } from "./rates.js";
import { checkPlansAgree } from "./renames.js";
import { command, publishAs, randomRequest } from "./requests.js";
import { dirs, keepRunning } from "./roles.js";

const recoveryMs = 1_200_000;

const layouts = [
  { services: [] },
  { services: ["daemon"] },
  { services: ["daemon", "daemon"] },
  { services: ["daemon", "daemon", "worker", "worker"], isFleet: true },
  { services: ["scheduler", "scheduler", "worker", "worker"] },
];

/** One seed in ten runs the engine on an object store, and one the calls of that store alone. */
const isCloudSeed = (seed) => seed % 10 === 8;
const isCallsSeed = (seed) => seed % 10 === 9;

/** Runs work in a way that no fault can reach. */
async function withoutFaults(sim, work) {
  const hand = new SimulatedProcess({ ...sim, faults: { slow: 0 }, processes: [] }, "hand");
  let isDone = false;
  work(hand).then(() => (isDone = true), hand.onError);
  await sim.clock.run(recoveryMs, () => isDone || hand.isDead);
}

async function setUp(seed) {
  const [rng, clock] = [seededRng(seed), new VirtualClock()];
  const isCloud = isCloudSeed(seed);
  // An object store has no queue.
  const layout = rng.pick(layouts.filter(({ services }) => !isCloud || !services.includes("worker")));
  const hasDaemons = layout.services.includes("daemon");
  const isScheduled = hasDaemons && rng.chance(0.4);
  const api = randomTerms(rng);
  const sim = {
    ...{ rng, clock, ...layout, processes: [], store: new Disk(clock), queue: new MemoryQueue() },
    checker: new InvariantChecker(clock),
    faults: randomFaultRates(rng),
    faultKinds: randomFaultKinds(rng),
    seesDeaths: rng.chance(layout.isFleet ? 0.2 : 0.7),
    graphs: await randomGraphs(rng, { isScheduled, hasDaemons, api }),
    retentionMs: hasDaemons ? rng.pick([undefined, undefined, 3000, 20_000]) : undefined,
    renamesGraphs: hasDaemons && rng.chance(0.4),
    faultPhaseMs: isScheduled ? 190_000 : 60_000,
  };
  sim.checker.limit("api", api.limit);
  sim.checker.attempts.server = new RatedServer(sim.checker, api);
  if (isCloud) {
    Object.assign(sim, { isCloud, store: objectStoreFor(sim) });
    Object.assign(sim.faults, randomCloudFaultRates(rng));
  }
  await withoutFaults(sim, async (hand) => {
    const limit = rng.chance(0.4) && sim.checker.limit("other", rng.between(1, 2));
    if (limit) await hand.records.pools.put("freshet.pools.other", { pool: "other", limit });
    for (const { definitions } of sim.graphs) for (const at of [0, 2, 1, 0]) await publishAs(hand, definitions[at]);
  });
  return sim;
}

async function runWithFaults(sim) {
  const { rng, clock, faultPhaseMs } = sim;
  for (const role of sim.services) keepRunning(sim, role);
  // Requests come in bursts, so that they overlap with each other, with ticks, and with the work of the last burst.
  for (let bursts = rng.between(3, 10); bursts > 0; bursts--) {
    const atTick = faultPhaseMs > 60_000 && rng.chance(0.4);
    const at = atTick ? rng.between(1, 3) * 60_000 - 500 : rng.between(0, faultPhaseMs - 5000);
    for (let i = rng.between(1, 6); i > 0; i--)
      clock.after(at + rng.between(0, rng.pick([50, 1000, 5000])), () => randomRequest(sim));
    if (rng.chance(0.7)) clock.after(at + rng.between(0, 2000), () => injectFault(sim));
    for (let i = sim.renamesGraphs ? rng.between(0, 3) : 0; i > 0; i--)
      clock.after(at + rng.between(0, 3000), () => command(sim, "renameGraph"));
  }
  await clock.run(faultPhaseMs, () => sim.checker.isBroken);
}

/** Waits for the problems to go away, and returns those that are left when the time is up. */
async function waitOut({ clock, checker }, problems) {
  for (let waitedMs = 0; waitedMs < recoveryMs && !checker.isBroken && problems().length > 0; waitedMs += 2000)
    await clock.run(2000);
  return checker.isBroken ? [] : problems();
}

async function finishAll(sim) {
  const { clock, checker, graphs, services } = sim;
  const expect = async (invariant, problems) => {
    for (const problem of await waitOut(sim, problems)) checker.violated(`invariant ${invariant}: ${problem}`);
  };
  const pauseAll = (isPaused) =>
    withoutFaults(sim, (hand) =>
      Promise.all(graphs.map(({ name, header }) => header.schedule && setPaused(hand, name, isPaused))),
    );
  const commands = () => sim.processes.filter(({ isDead, role }) => !isDead && !services.includes(role));
  // Long enough for frozen processes to wake, and to do whatever they still meant to do.
  await clock.run(longestStallMs + 5000);
  if (graphs.some(({ header }) => header.schedule)) {
    const untilMs = clock.now();
    await pauseAll(false);
    // Well within the ten minutes after which a tick is missed.
    for (let looks = 0; looks < 150 && missingTicks(sim, untilMs).length > 0; looks++) await clock.run(2000);
    for (const problem of missingTicks(sim, untilMs)) checker.violated(`invariant 7: ${problem}`);
    await pauseAll(true);
  }
  const unended = () =>
    commands().flatMap(({ role, pid, serves }) =>
      serves && waitsForSources(sim, serves) ? [] : `${role} ${pid} never ended`,
    );
  await expect(6, unended);
  if (services.length === 0)
    for (const { name: graph, definitions, partitions } of graphs)
      for (const name of partitions.map((partition) => ({ graph, partition })))
        if (checker.history.run(name)?.state === "active") command(sim, "run", { name, definition: definitions[0] });
  await expect(6, () => [...unended(), ...unfinishedWork(sim)]);
  await clock.run(10_000);
  await expect(12, () => [...checker.wholeSources.unrefreshed()]);
  await expect(6, () => [...unended(), ...unfinishedWork(sim)]);
}

export async function simulate(seed) {
  if (isCallsSeed(seed)) return simulateCalls(seed);
  const sim = await setUp(seed);
  await runWithFaults(sim);
  stopFaults(sim);
  if (!sim.checker.isBroken) await finishAll(sim);
  if (!sim.checker.isBroken) await withoutFaults(sim, (hand) => checkPlansAgree(hand, sim, dirs));
  checkStoredIds(sim);
  for (const problem of losses(sim.checker, sim.retentionMs !== undefined))
    sim.checker.violated(`invariant 1: ${problem}`);
  for (const process of sim.processes) process.crash();
  await sim.store.close();
  return sim.checker;
}

/** Simulates seeds, and throws at the first that breaks an invariant. Returns how often each kind of event happened. */
export async function simulateSeeds(first, count) {
  const seen = {};
  for (let seed = first; seed < first + count; seed++) {
    const checker = await simulate(seed);
    if (checker.isBroken)
      throw new Error(`${checker.violations[0]}\nReplay it with its trace: npm run simulate -- --seed ${seed}`);
    for (const [what, times] of Object.entries(checker.seen)) seen[what] = (seen[what] ?? 0) + times;
  }
  return seen;
}
