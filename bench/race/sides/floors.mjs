// The lower bounds on this machine: `make`, which records nothing, and minimal durable runners in Node.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { countRows, tasksOf } from "../../graphs.mjs";
import { fullSizes, nodeProgram } from "../peers.mjs";

export const make = {
  title: "make -j2",
  durability: "not recorded",
  sizes: { process: fullSizes.process },
  open: () => ({
    prepare(cwd, work) {
      const tasks = tasksOf(work);
      const rules = tasks.map(([name, upstreams]) => `${name}: ${upstreams.join(" ")}\n\ttrue\n`);
      const head = `.PHONY: all ${tasks.map(([name]) => name).join(" ")}\nall: ${tasks.at(-1)[0]}\n`;
      writeFileSync(join(cwd, "Makefile"), head + rules.join(""));
      return { command: ["make", "-r", "-j2"], ran: (stdout) => stdout.match(/^true$/gm).length };
    },
  }),
};

const runner = (title, launch, sizes) => ({
  title,
  durability: "synced to SQLite",
  sizes,
  open: () => ({
    prepare: (cwd, work) => ({
      command: nodeProgram("runner.cjs", work),
      env: { LAUNCH: launch },
      ran: () => countRows(join(cwd, "runner.db"), "SELECT count(*) FROM done"),
    }),
  }),
});

export const leastRunner = runner("The least runner", "spawn", fullSizes);
export const shellRunner = runner("The least runner, through sh", "sh", { process: fullSizes.process });

export const claimingRunner = {
  title: "The least runner, with freshet's records",
  durability: "claimed, and synced to SQLite",
  sizes: fullSizes,
  open: () => ({
    prepare: (cwd, work) => ({
      command: nodeProgram("claiming-runner.cjs", work),
      ran: () => countRows(join(cwd, "runner.db"), "SELECT count(*) FROM entries WHERE key LIKE 'swale.assets.%'"),
    }),
  }),
};
