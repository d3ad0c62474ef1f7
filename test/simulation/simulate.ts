// One seed: a minute of requests and faults, and then as much calm as it takes for every run to settle.
import { MemoryQueue } from "../../src/store/memory/queue.js";
import { MemoryStore } from "../../src/store/memory/store.js";
import { diceFrom } from "../support/dice.js";
import { VirtualClock } from "../support/virtual-clock.js";
import { randomDefinitions } from "./graphs.js";
import { SimulatedProcess } from "./process.js";
import { Referee } from "./referee.js";
import { beDaemon, beRun, beScheduler, beWorker, places, verbs } from "./roles.js";

const stormMs = 60_000;
const calmMs = 1_200_000;
const calm = { crash: 0, slow: 0, lostOffer: 0, repeatedOffer: 0, freeze: 0, falseConflict: 0 };

function launch(site, role, main) {
  const process = new SimulatedProcess(site, role);
  return Object.assign(process, { done: main(process).catch(process.onFault) });
}

/** A command that ends when its work does. */
function command(site, role, main) {
  const process = launch(site, role, main);
  process.done.then(() => process.crash());
}

/** A service that is started again whenever it dies. */
function service(site, role, main) {
  launch(site, role, main).onDeath(() => site.clock.after(site.dice.between(0, 3000), () => service(site, role, main)));
}

function randomRequest(site, runs, hasFleet) {
  const { dice } = site;
  const { definitions, partition } = dice.pick(runs);
  const definition = dice.chance(0.8) ? definitions[0] : definitions[1];
  const name = { graph: definition.graph.name, partition };
  const node = dice.pick(definition.graph.nodes).name;
  const selection = dice.pick([
    {},
    {},
    {},
    { retryFailed: true },
    { retryFailed: true },
    { rerun: [node] },
    { all: true },
  ]);
  const request = { definition, partition, ...selection };
  const kind = dice.pick([
    "rerun",
    "rerun",
    "rerun",
    "cancel",
    "mark",
    "run",
    hasFleet ? "start" : "run",
    hasFleet ? "start" : "run",
  ]);
  if (kind === "run") command(site, "run", (process) => beRun(process, request));
  else
    command(site, kind, (process) =>
      kind === "start" ? verbs.start(process, request) : verbs[kind](process, name, node),
    );
}

function randomFault(site) {
  const { dice, faults } = site;
  const victim = dice.pick(site.processes.filter((process) => !process.isDead));
  if (!victim) return;
  if (dice.chance(faults.freeze)) victim.freeze(dice.between(1000, 30_000));
  else if (victim.interrupt && dice.chance(0.5)) victim.interrupt().then(() => victim.crash(), victim.onFault);
  else victim.crash();
}

/** `tamper` may wrap the store, to show that the referee notices a broken one. */
export async function simulate(seed, tamper = (store) => store) {
  const dice = diceFrom(seed);
  const clock = new VirtualClock();
  const referee = new Referee(clock);
  const faults = {
    crash: dice.pick([0, 0.0005, 0.003]),
    slow: dice.pick([0, 0.01, 0.05]),
    lostOffer: dice.pick([0, 0.1]),
    repeatedOffer: dice.pick([0, 0.3]),
    freeze: dice.pick([0, 0, 0.5]),
    falseConflict: dice.pick([0, 0.05]),
  };
  const store = tamper(new MemoryStore(clock));
  const site = {
    dice,
    clock,
    referee,
    faults,
    store,
    queue: new MemoryQueue(),
    processes: [],
    seesDeaths: dice.chance(0.6),
  };

  const put = (key, value) => store.bucket("freshet_records").put(key, JSON.stringify(value));
  if (dice.chance(0.4))
    await put("freshet.pools.other", { pool: "other", limit: referee.limit("other", dice.between(1, 2)) });

  const runs = [];
  for (const graph of ["a", "b"].slice(0, dice.between(1, 2))) {
    const definitions = await randomDefinitions(dice, graph);
    for (const definition of definitions) {
      referee.know(definition);
      await put(`freshet.published.${graph}.${definition.hash}`, places);
    }
    for (const partition of ["p", "q"].slice(0, dice.between(1, 2))) runs.push({ definitions, partition });
  }
  const services = dice.pick([
    [],
    ["daemon", "daemon"],
    ["scheduler", "scheduler", "worker", "worker"],
    ["scheduler", "scheduler", "worker", "worker", "worker"],
  ]);
  const hasFleet = services.length > 0;
  for (const role of services)
    service(site, role, { daemon: beDaemon, scheduler: beScheduler, worker: beWorker }[role]);

  // Requests come in bursts, so that they meet each other and the work of the last one.
  for (let bursts = dice.between(3, 10); bursts > 0; bursts--) {
    const at = dice.between(0, stormMs - 5000);
    for (let i = dice.between(1, 6); i > 0; i--) {
      clock.after(at + dice.between(0, dice.pick([50, 1000, 5000])), () => randomRequest(site, runs, hasFleet));
    }
    if (dice.chance(0.6)) clock.after(at + dice.between(0, 2000), () => randomFault(site));
  }
  await clock.run(stormMs);

  Object.assign(faults, calm);
  const isIdle = () => site.processes.every(({ isDead, role }) => isDead || services.includes(role));
  const active = () =>
    runs.filter(
      ({ definitions, partition }) =>
        referee.values.get(`swale.runs.${definitions[0].graph.name}.${partition}`)?.state === "active",
    );
  const isBroken = () => referee.violations.length > 0;
  await clock.run(calmMs, () => isBroken() || isIdle());
  for (const { definitions, partition } of hasFleet ? [] : active()) {
    command(site, "run", (process) => beRun(process, { definition: definitions[0], partition }));
  }
  await clock.run(calmMs, () => isBroken() || (isIdle() && active().length === 0 && referee.isQuiet));
  // Long enough for the frozen to wake, and for whatever they still meant to do.
  await clock.run(35_000);
  if (!isIdle()) referee.violated("invariant 6: a command never ended");
  referee.finish();
  await store.close();
  return referee;
}

/** Throws at the first seed that breaks an invariant. Gives how often each kind of thing happened. */
export async function simulateSeeds(first, count) {
  const seen = {};
  for (let seed = first; seed < first + count; seed++) {
    const referee = await simulate(seed);
    if (referee.violations.length > 0) {
      if (count === 1) console.log(referee.trace.join("\n"));
      throw new Error(
        `${referee.violations[0]}\nReplay it with its trace: SEED=${seed} npx vitest run test/simulation -t invariants`,
      );
    }
    for (const [what, times] of Object.entries(referee.seen)) seen[what] = (seen[what] ?? 0) + times;
  }
  return seen;
}
