// Simulates one seed: a phase of random requests and faults, and then a phase without faults until all runs finish.
import { setPaused } from "../../src/features/schedules/pause.js";
import { MemoryQueue } from "../../src/storage/memory/queue.js";
import { diceFrom } from "../support/dice.js";
import { VirtualClock } from "../support/virtual-clock.js";
import { Disk } from "./disk.js";
import { randomGraphs } from "./graphs.js";
import { longestStallMs, SimulatedProcess } from "./process.js";
import { Referee } from "./referee.js";
import { command, publishAs, randomRequest } from "./requests.js";
import { keepUp } from "./roles.js";
import { losses, missingTicks, unsettled, waitsForSources } from "./settling.js";
import { calmDown, randomBlow, randomBlows, randomFaults } from "./storm.js";

const calmMs = 1_200_000;

const layouts = [
  { services: [] },
  { services: ["daemon"] },
  { services: ["daemon", "daemon"] },
  { services: ["daemon", "daemon", "worker", "worker"], isFleet: true },
  { services: ["scheduler", "scheduler", "worker", "worker"] },
];

/** Runs work in a way that no fault can reach. */
async function byHand(site, work) {
  const hand = new SimulatedProcess({ ...site, faults: { slow: 0 }, processes: [] }, "hand");
  let isDone = false;
  work(hand).then(() => (isDone = true), hand.onError);
  await site.clock.run(calmMs, () => isDone || hand.isDead);
}

async function setUp(seed) {
  const [dice, clock] = [diceFrom(seed), new VirtualClock()];
  const layout = dice.pick(layouts);
  const hasDaemons = layout.services.includes("daemon");
  const isScheduled = hasDaemons && dice.chance(0.4);
  const site = {
    ...{ dice, clock, ...layout, processes: [], store: new Disk(clock), queue: new MemoryQueue() },
    referee: new Referee(clock),
    faults: randomFaults(dice),
    blows: randomBlows(dice),
    seesDeaths: dice.chance(layout.isFleet ? 0.2 : 0.7),
    graphs: await randomGraphs(dice, { isScheduled, hasDaemons }),
    retentionMs: hasDaemons ? dice.pick([undefined, undefined, 3000, 20_000]) : undefined,
    stormMs: isScheduled ? 190_000 : 60_000,
  };
  await byHand(site, async (hand) => {
    const limit = dice.chance(0.4) && site.referee.limit("other", dice.between(1, 2));
    if (limit) await hand.records.pools.put("freshet.pools.other", { pool: "other", limit });
    for (const definition of site.graphs.flatMap(({ definitions }) => definitions.toReversed())) {
      site.referee.know(definition);
      await publishAs(hand, definition);
    }
  });
  return site;
}

async function storm(site) {
  const { dice, clock, stormMs } = site;
  for (const role of site.services) keepUp(site, role);
  // Requests come in bursts, so that they overlap with each other, with ticks, and with the work of the last burst.
  for (let bursts = dice.between(3, 10); bursts > 0; bursts--) {
    const atTick = stormMs > 60_000 && dice.chance(0.4);
    const at = atTick ? dice.between(1, 3) * 60_000 - 500 : dice.between(0, stormMs - 5000);
    for (let i = dice.between(1, 6); i > 0; i--)
      clock.after(at + dice.between(0, dice.pick([50, 1000, 5000])), () => randomRequest(site));
    if (dice.chance(0.7)) clock.after(at + dice.between(0, 2000), () => randomBlow(site));
  }
  await clock.run(stormMs, () => site.referee.isBroken);
}

/** Waits for the problems to go away, and returns those that are left when the time is up. */
async function waitOut({ clock, referee }, troubles) {
  for (let waitedMs = 0; waitedMs < calmMs && !referee.isBroken && troubles().length > 0; waitedMs += 2000)
    await clock.run(2000);
  return referee.isBroken ? [] : troubles();
}

async function settle(site) {
  const { clock, referee, graphs, services } = site;
  const expect = async (invariant, troubles) => {
    for (const trouble of await waitOut(site, troubles)) referee.violated(`invariant ${invariant}: ${trouble}`);
  };
  const pauseAll = (isPaused) =>
    byHand(site, (hand) =>
      Promise.all(graphs.map(({ name, header }) => header.schedule && setPaused(hand, name, isPaused))),
    );
  const commands = () => site.processes.filter(({ isDead, role }) => !isDead && !services.includes(role));
  // Long enough for frozen processes to wake, and to do whatever they still meant to do.
  await clock.run(longestStallMs + 5000);
  if (graphs.some(({ header }) => header.schedule)) {
    const untilMs = clock.now();
    await pauseAll(false);
    // Well within the ten minutes after which a tick is missed.
    for (let looks = 0; looks < 150 && missingTicks(site, untilMs).length > 0; looks++) await clock.run(2000);
    for (const trouble of missingTicks(site, untilMs)) referee.violated(`invariant 7: ${trouble}`);
    await pauseAll(true);
  }
  const unended = () =>
    commands().flatMap(({ role, pid, serves }) =>
      serves && waitsForSources(site, serves) ? [] : `${role} ${pid} never ended`,
    );
  await expect(6, unended);
  if (services.length === 0)
    for (const { name: graph, definitions, partitions } of graphs)
      for (const name of partitions.map((partition) => ({ graph, partition })))
        if (referee.ledger.run(name)?.state === "active") command(site, "run", { name, definition: definitions[0] });
  await expect(6, () => [...unended(), ...unsettled(site)]);
  await clock.run(10_000);
  await expect(6, () => [...unended(), ...unsettled(site)]);
}

export async function simulate(seed) {
  const site = await setUp(seed);
  await storm(site);
  calmDown(site);
  if (!site.referee.isBroken) await settle(site);
  for (const trouble of losses(site.referee, site.retentionMs !== undefined))
    site.referee.violated(`invariant 1: ${trouble}`);
  for (const process of site.processes) process.crash();
  await site.store.close();
  return site.referee;
}

/** Simulates seeds, and throws at the first that breaks an invariant. Returns how often each kind of event happened. */
export async function simulateSeeds(first, count) {
  const seen = {};
  for (let seed = first; seed < first + count; seed++) {
    const referee = await simulate(seed);
    if (referee.isBroken)
      throw new Error(`${referee.violations[0]}\nReplay it with its trace: npm run simulate -- --seed ${seed}`);
    for (const [what, times] of Object.entries(referee.seen)) seen[what] = (seen[what] ?? 0) + times;
  }
  return seen;
}
