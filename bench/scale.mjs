// Whether a function's cost grows with the size of its graph, or with the number of its node's items.
import { taskCount } from "./graphs.mjs";
import { residentMb } from "./memory.mjs";
import { prepareOnSqlite } from "./race/sides/freshet.mjs";
import { figure, median, printTable, printTargets } from "./report.mjs";
import { inNewFolder, timeCommand } from "./timing.mjs";

const cases = [
  { title: "parallel nodes", shape: "fan", size: 100_000 },
  { title: "items of one node", shape: "mapped", size: 1_000_000 },
];

const runOnce = (scratch, work, gauge) =>
  inNewFolder(scratch, async (cwd) => {
    const { command, ran } = prepareOnSqlite(cwd, { kind: "function", ...work });
    const result = await timeCommand(command, { cwd, gauge });
    if (ran() !== taskCount(work)) throw new Error(`${ran()} of ${taskCount(work)} tasks ran`);
    return result;
  });

export async function measure({ rounds, scratch }) {
  const [rows, targets] = [[], []];
  for (const { title, shape, size } of cases) {
    const sizes = [1, size / 10, size].map((each) => ({ size: each, times: [] }));
    for (let round = 1; round <= rounds; round++) {
      console.error(`${title}: round ${round} of ${rounds}`);
      for (const { size, times } of sizes) times.push((await runOnce(scratch, { shape, size })).ms);
    }
    const [, tenth, whole] = sizes.map(({ size, times }) => (median(times) - median(sizes[0].times)) / (size - 1));
    const { peak } = await runOnce(scratch, { shape, size }, residentMb);
    const name = `${size.toLocaleString("en")} ${title}`;
    rows.push([name, figure(tenth), figure(whole), peak.toFixed(0)]);
    targets.push([`${name}, against a tenth`, whole / tenth, { most: 1.3 }], [`${name}, MB`, peak, { most: 1000 }]);
  }
  printTable([["ms for each function", "at a tenth", "at full size", "MB"], ...rows]);
  printTargets(targets);
}
