// What an input of 1 GB that has not changed adds to `plan` over a year, against the same graph without an input.
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { appendFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { median, printTargets } from "./report.mjs";

const command = fileURLToPath(new URL("../dist/freshet.cjs", import.meta.url));
const range = ["--from", "2025-01-01", "--to", "2025-12-31"];
const days = Array.from({ length: 365 }, (_, day) => new Date(Date.UTC(2025, 0, 1 + day)).toISOString().slice(0, 10));
/** A plan is short, so it takes many to detect a difference of a few percent. */
const plansInRound = 20;

const graphs = {
  none: ["no input", "true"],
  found: ["one file that is found", "head -c 1 whole.csv >&2"],
  listed: ["one file in reads", "true", 'reads = ["whole.csv"]'],
  daily: ["a file for each day, found", "head -c 1 days/{{ partition.date }}.csv >&2"],
};

function writeProject(folder) {
  mkdirSync(join(folder, "days"));
  for (const day of days) {
    const bytes = randomBytes(Math.ceil(1e9 / days.length));
    writeFileSync(join(folder, `days/${day}.csv`), bytes);
    appendFileSync(join(folder, "whole.csv"), bytes);
  }
  for (const [name, [, line, more = ""]] of Object.entries(graphs)) {
    const node = `name = "load"\nproduces = "${name}"\noperator = "shell"\n${more}\nparams = { command = "${line}" }`;
    writeFileSync(join(folder, `${name}.toml`), `[graph]\nname = "${name}"\npartition = "daily"\n[[node]]\n${node}\n`);
  }
}

export function measure({ rounds, scratch }) {
  const folder = mkdtempSync(join(scratch, "hashing-"));
  const env = { PATH: process.env.PATH, FRESHET_STORE: "store", XDG_CACHE_HOME: join(folder, "cache") };
  const freshet = (subcommand, name, ...flags) =>
    execFileSync(process.execPath, [command, subcommand, `${name}.toml`, ...range, ...flags], {
      cwd: folder,
      env,
      stdio: "pipe",
    }).toString();
  try {
    writeProject(folder);
    const taken = Object.fromEntries(Object.keys(graphs).map((name) => [name, []]));
    for (const name of Object.keys(graphs)) freshet("run", name);
    for (let round = 0; round < rounds * plansInRound; round++) {
      for (const name of Object.keys(graphs)) {
        const began = performance.now();
        if (freshet("plan", name, "--json") !== "") throw new Error(`${name} is stale`);
        taken[name].push(performance.now() - began);
      }
    }
    for (const file of ["whole.csv", "days/2025-06-01.csv"]) appendFileSync(join(folder, file), "x");
    const [, ...others] = Object.keys(graphs);
    for (const name of others) if (freshet("plan", name, "--json") === "") throw new Error(`${name} missed a change`);
    const baseMs = median(taken.none);
    printTargets(
      others.map((name) => [
        `plan with ${graphs[name][0]}, in ${median(taken[name]).toFixed(0)} ms, against ${baseMs.toFixed(0)} ms with no input`,
        median(taken[name]) / baseMs,
        { most: 1.05 },
      ]),
    );
  } finally {
    rmSync(folder, { recursive: true });
  }
}
