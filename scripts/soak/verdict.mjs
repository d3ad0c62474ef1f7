// Decides whether a soak passed. The first third of its samples is a warm-up, and the last third is compared with the
// second.
import { median } from "../../bench/report.mjs";

/** A gauge's median may rise by this share, or by this much if that is more. */
const gauges = {
  heapMb: { title: "daemon, live heap in MB", share: 0.03, slack: 1 },
  daemonMb: { title: "daemon, resident MB", share: 0.05, slack: 0 },
  launcherMb: { title: "launcher, resident MB", share: 0.05, slack: 0 },
  runnerMb: { title: "largest runner, resident MB", share: 0.05, slack: 0 },
  // Another runner is five descriptors.
  daemonDescriptors: { title: "daemon, descriptors", share: 0, slack: 6 },
  // The launcher keeps pipes for as many programs as ever ran at once.
  launcherDescriptors: { title: "launcher, descriptors", share: 0, slack: 8 },
  runnerDescriptors: { title: "runner, descriptors", share: 0, slack: 2 },
  processes: { title: "processes", share: 0, slack: 2 },
  storeMb: { title: "store, MB", share: 0.1, slack: 0.5 },
  storeRows: { title: "store, rows", share: 0.1, slack: 0 },
};

/** Each of those thirds must have had so many in a minute, which is well below what the load asks for. */
const counters = {
  ticks: { title: "ticks", eachMinute: 1 },
  backfills: { title: "backfills completed", eachMinute: 6 },
  runs: { title: "runs completed", eachMinute: 20 },
  expired: { title: "runs removed by retention", eachMinute: 15 },
  reads: { title: "reads of the page", eachMinute: 60 },
  events: { title: "events heard", eachMinute: 30 },
};

const leastSamples = 9;

/**
 * Returns `{ title, before, after, bound, holds }` for each measure. A sample has `minute`, each gauge, and each
 * counter's total.
 */
export function judge(samples) {
  if (samples.length < leastSamples)
    return [{ title: "samples", before: 0, after: samples.length, bound: `at least ${leastSamples}`, holds: false }];
  const third = Math.floor(samples.length / 3);
  const ends = [samples.at(-2 * third - 1), samples.at(-third - 1), samples.at(-1)];
  const flat = Object.entries(gauges).map(([name, { title, share, slack }]) => {
    const levels = samples.map((sample) => sample[name]);
    const [before, after] = [median(levels.slice(-2 * third, -third)), median(levels.slice(-third))];
    const most = before + Math.max(before * share, slack);
    // At zero, what should have been measured was not there.
    return { title, before, after, bound: `at most ${most.toFixed(1)}`, holds: after > 0 && after <= most };
  });
  const done = Object.entries(counters).map(([name, { title, eachMinute }]) => {
    const [before, after] = [ends[1][name] - ends[0][name], ends[2][name] - ends[1][name]];
    const least = Math.floor((eachMinute * (ends[2].minute - ends[0].minute)) / 2);
    return { title, before, after, bound: `at least ${least}`, holds: Math.min(before, after) >= least };
  });
  const { errors } = ends[2];
  return [
    ...flat,
    ...done,
    { title: "errors logged", before: ends[1].errors, after: errors, bound: "none", holds: errors === 0 },
  ];
}
