// The faults of one seed. Each seed has only some kinds, so that a rare one is not always hidden by a common one.
import { defaultTimings } from "../../src/core/timings.js";
import { MemoryQueue } from "../../src/storage/memory/queue.js";
import { longestStallMs } from "./process.js";

/** Picks a seed's fault rates. Each is a probability at every await, write or offer. */
export function randomFaults(dice) {
  return {
    crash: dice.pick([0, 0.0005, 0.003]),
    freeze: dice.pick([0, 0, 0.0005]),
    slow: dice.pick([0, 0.01, 0.05]),
    // Reads of one kind of key are out of date by the time they are answered.
    lateAnswer: dice.pick([0, 0.5]),
    lateKeys: dice.pick(["swale.assets.", "swale.runs.", "freshet."]),
    lostAnswer: dice.pick([0, 0.01]),
    falseConflict: dice.pick([0, 0.05]),
    lostOffer: dice.pick([0, 0.1]),
    repeatedOffer: dice.pick([0, 0.3]),
    skewMs: dice.pick([0, 0, 2000, 45_000]),
    clockStep: dice.pick([0, 0.002]),
  };
}

/** Simulates a power cut. No process starts before the store is back, since that takes no time. */
async function cutPower(site) {
  for (const process of site.processes) process.crash();
  const { disk, lost } = await site.store.afterPowerCut(site.dice);
  Object.assign(site, { store: disk, queue: new MemoryQueue() });
  site.referee.powerCut(disk.changes, lost);
}

/** Injects one fault into a random process, or cuts the power. */
export function randomBlow(site) {
  const { dice } = site;
  const atWork = Array.from(site.referee.attempts.running, ({ process }) => process);
  const suspects = atWork.length > 0 && dice.chance(0.5) ? atWork : site.processes;
  const victim = dice.pick(suspects.filter((process) => !process.isDead));
  const kind = dice.pick(site.blows);
  if (!victim) return;
  if (kind === "power") cutPower(site);
  else if (kind === "freeze" || kind === "cutOff")
    victim[kind](dice.between(dice.pick([1000, defaultTimings.heartbeatTtlMs]), longestStallMs));
  else if (kind === "interrupt" && victim.interrupt) victim.interrupt().then(() => victim.crash(), victim.onError);
  else victim.crash();
}

export const randomBlows = (dice) => [
  "crash",
  ...["interrupt", "freeze", "cutOff", "power"].filter(() => dice.chance(0.5)),
];

export function calmDown(site) {
  site.faults = { slow: 0 };
  for (const process of site.processes) process.skewMs = 0;
}
