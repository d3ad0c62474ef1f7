// Times the programs under comparison, the "sides". They take turns within each round, so a machine that drifts slows
// them alike. A side's servers run for its turn only.
import { taskCount } from "../graphs.mjs";
import { proportionalMb } from "../memory.mjs";
import { median } from "../report.mjs";
import { inNewFolder, timeCommand, untilQuiet } from "../timing.mjs";

/**
 * @typedef Side
 * @property title
 * @property durability What a finished task is.
 * @property sizes By kind and shape: the works that it does.
 * @property {(folder) => { servers?, prepare }} open Installs and starts what it needs. `prepare(cwd, work)` writes its files,
 *   and gives the `command`, its `env`, and `ran(stdout)`, which counts the tasks that really finished.
 */

const singleOf = (kind) => ({ kind, shape: "chain", size: 1 });
const nameOf = ({ kind, shape, size }) => `${kind} ${shape} ${size}`;

const worksOf = ({ sizes }) =>
  Object.entries(sizes).flatMap(([kind, shapes]) => [
    singleOf(kind),
    ...Object.entries(shapes).map(([shape, size]) => ({ kind, shape, size })),
  ]);

async function takeTurn(side, scratch, use) {
  await inNewFolder(scratch, async (folder) => {
    const { servers = [], prepare } = await side.open(folder, worksOf(side));
    const run = (work, weighs) =>
      inNewFolder(scratch, async (cwd) => {
        const { command, env, ran } = await prepare(cwd, work);
        const gauge = weighs && ((pid) => proportionalMb(pid, ...servers.map((server) => server.pid)));
        if (servers.length > 0) await untilQuiet();
        const result = await timeCommand(command, { cwd, env, gauge });
        const count = await ran(result.stdout);
        if (count !== taskCount(work)) throw new Error(`${side.title} ran ${count} tasks of a ${nameOf(work)}`);
        return result;
      });
    try {
      // A new server may still have tables to create and code to load.
      if (servers.length > 0) await run(worksOf(side)[0]);
      await use(run);
    } finally {
      for (const server of servers.toReversed()) await server.stop();
    }
  });
}

class Result {
  #times = new Map();

  constructor(side) {
    this.side = side;
  }

  add(work, ms) {
    this.#times.set(nameOf(work), [...(this.#times.get(nameOf(work)) ?? []), ms]);
  }

  /** Returns the time of a whole command with one task. */
  wholeMs(kind) {
    return this.side.sizes[kind] && median(this.#times.get(nameOf(singleOf(kind))));
  }

  /** Returns the time per task: a whole command's time, less that with one task, over the number of further tasks. */
  taskMs(kind, shape) {
    const work = { kind, shape, size: this.side.sizes[kind]?.[shape] };
    return work.size && (median(this.#times.get(nameOf(work))) - this.wholeMs(kind)) / (taskCount(work) - 1);
  }
}

/** Returns each side's result. A first round, which is not timed, measures memory and fills the caches. */
export async function race(sides, { rounds, scratch }) {
  const results = sides.map((side) => new Result(side));
  for (let round = 0; round <= rounds; round++) {
    for (const result of results) {
      const { side } = result;
      console.error(`${round === 0 ? "memory" : `round ${round} of ${rounds}`}: ${side.title}`);
      await takeTurn(side, scratch, async (run) => {
        if (round === 0) result.mb = (await run(worksOf(side).at(-1), true)).peak;
        else for (const work of worksOf(side)) result.add(work, (await run(work)).ms);
      });
    }
  }
  return new Map(results.map((result) => [result.side, result]));
}
