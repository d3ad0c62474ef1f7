// What one task costs in freshet, beside the machine's floors and, with --peers, beside other orchestrators.
import { writeFileSync } from "node:fs";
import { chartOf } from "./race/chart.mjs";
import { fullSizes } from "./race/peers.mjs";
import { race } from "./race/race.mjs";
import { claimingRunner, leastRunner, make, shellRunner } from "./race/sides/floors.mjs";
import { fleet, freshet, runOnLazyNats, runOnNats } from "./race/sides/freshet.mjs";
import { bullmq, dbos, temporal } from "./race/sides/node-peers.mjs";
import { airflow, dagster, prefect } from "./race/sides/python-peers.mjs";
import { swale } from "./race/sides/swale.mjs";
import { figure, printTable, printTargets } from "./report.mjs";

const floors = [make, shellRunner, leastRunner, claimingRunner];
const others = [bullmq, dbos, temporal, prefect, swale, dagster, airflow];
const ours = [freshet, runOnNats, fleet, runOnLazyNats];

const columns = ["process", "function"].flatMap((kind) => ["chain", "fan"].map((shape) => [kind, shape]));

/** Each target names a freshet side, a workload, another side, and how many times as slow or as fast freshet may be. */
const targets = [
  [freshet, "process fan", make, { most: 3.5 }],
  [freshet, "process chain", shellRunner, { most: 2 }],
  [freshet, "function chain", bullmq, { least: 1.5 }],
  [freshet, "function fan", bullmq, { least: 2.5 }],
  [freshet, "function fan", dagster, { least: 100 }],
  [freshet, "function fan", prefect, { least: 100 }],
  ...[runOnNats, fleet].flatMap((side) => [
    [side, "function fan", temporal, { least: 10 }],
    [side, "function chain", dbos, { least: 1 }],
    [side, "function fan", dbos, { least: 1 }],
  ]),
];

function rowOf(result) {
  const { title, sizes, durability } = result.side;
  const cell = ([kind, shape]) => {
    const size = sizes[kind]?.[shape];
    return size ? figure(result.taskMs(kind, shape)) + (size === fullSizes[kind][shape] ? "" : ` (${size})`) : "";
  };
  const wholes = ["process", "function"].map((kind) => result.wholeMs(kind)?.toFixed(0) ?? "");
  return [title, ...columns.map(cell), ...wholes, result.mb.toFixed(0), durability];
}

export async function measure({ peers, only, chart, ...options }) {
  const all = peers ? [...floors, ...ours, ...others] : [...floors, freshet];
  const sides = all.filter(({ title }) => only.test(title));
  const results = await race(sides, options);
  const heads = columns.map(([kind, shape]) => `${kind} ${shape} of ${fullSizes[kind][shape]}`);
  printTable([
    ["ms for each task", ...heads, "one process", "one function", "MB", "a finished task is"],
    ...Array.from(results.values(), rowOf),
  ]);
  const memory = results.has(freshet) ? [["freshet: peak memory in MB", results.get(freshet).mb, { most: 200 }]] : [];
  printTargets(
    targets
      .filter(([own, , other]) => results.has(own) && results.has(other))
      .map(([own, work, other, bound]) => {
        const [ownMs, otherMs] = [own, other].map((side) => results.get(side).taskMs(...work.split(" ")));
        const title = `${own.title}, ${work}: times as ${bound.most ? "slow" : "fast"} as ${other.title}`;
        return [title, bound.most ? ownMs / otherMs : otherMs / ownMs, bound];
      })
      .concat(memory),
  );
  if (chart) writeFileSync(chart, chartOf([...results.values()], { ours, floors }));
}
