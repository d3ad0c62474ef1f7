// Whether commands slow down with a million records of history.
import { join } from "node:path";
import { fillStore, hourFrom2020, nodes } from "./long-store.mjs";
import { freshetCommand } from "./race/sides/freshet.mjs";
import { median, printTable, printTargets } from "./report.mjs";
import { inNewFolder, timeCommand } from "./timing.mjs";

const runs = 10_000;
const repeats = 5;

const commands = [
  {
    title: `run, of ${nodes} nodes`,
    args: (turn) => ["run", "g0.toml", "--partition", hourFrom2020(runs + turn)],
    isRight: (stdout) => stdout.match(/: succeeded/g).length === nodes,
  },
  { title: "status GRAPH", args: () => ["status", "g0"], isRight: (stdout) => stdout.includes("complete") },
];

export function measure({ rounds, scratch }) {
  return inNewFolder(scratch, async (root) => {
    const stores = [1, runs].map((count) => ({ count, cwd: join(root, `${count}`) }));
    console.error("history: filling a store");
    for (const { count, cwd } of stores) fillStore(cwd, 1, count);
    const times = commands.map(() => stores.map(() => []));
    for (let turn = 0; turn < rounds * repeats; turn++)
      for (const [row, { title, args, isRight }] of commands.entries())
        for (const [column, { cwd }] of stores.entries()) {
          const env = { FRESHET_STORE: "store" };
          const { ms, stdout } = await timeCommand([...freshetCommand, ...args(turn)], { cwd, env });
          if (!isRight(stdout)) throw new Error(`${title} printed: ${stdout}`);
          times[row][column].push(ms);
        }
    const rows = commands.map(({ title }, row) => [title, ...times[row].map(median)]);
    printTable([
      ["ms", "with one earlier run", "with a million records"],
      ...rows.map(([title, ...medians]) => [title, ...medians.map((ms) => ms.toFixed(0))]),
    ]);
    printTargets(rows.map(([title, few, many]) => [`${title}, with a million records`, many / few, { most: 1.2 }]));
  });
}
