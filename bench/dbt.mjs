// What each way of importing a dbt project costs beside a plain `dbt build`, on the tests' project and DuckDB.
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { installPythonTool } from "../scripts/python-tools.mjs";
import { median, printTable } from "./report.mjs";

const path = (relative) => fileURLToPath(new URL(relative, import.meta.url));
const freshet = [process.execPath, path("../dist/freshet.cjs")];

/** Runs a command, and writes its CPU time with that of all below it, each of which is waited for. */
const timed = (log) => `"$@"; status=$?; times > '${log}'; exit $status`;

/** `times` prints two lines, of which the second is the children's. */
function secondsIn(log) {
  const spans = [
    ...readFileSync(log, "utf8")
      .split("\n")[1]
      .matchAll(/(\d+)m([\d.]+)s/g),
  ];
  return spans.reduce((sum, [, minutes, seconds]) => sum + minutes * 60 + Number(seconds), 0);
}

export function measure({ rounds, scratch }) {
  const bin = installPythonTool("dbt");
  if (!bin) throw new Error("dbt could not be installed");
  const folder = mkdtempSync(join(scratch, "dbt-"));
  const [cwd, log] = [join(folder, "shop"), join(folder, "times")];
  const env = {
    ...process.env,
    PATH: `${bin}:${process.env.PATH}`,
    DO_NOT_TRACK: "1",
    FRESHET_STORE: join(folder, "store"),
  };
  const run = ([program, ...args]) => execFileSync(program, args, { cwd, env, encoding: "utf8", stdio: "pipe" });
  cpSync(path("../test/fixtures/dbt/shop"), cwd, { recursive: true });

  function imported(name, ...flags) {
    const toml = run([...freshet, "import", "dbt", ".", "--name", name, "--prefix", `${name}_`, ...flags]);
    writeFileSync(join(cwd, `${name}.toml`), toml);
    return (day) => [...freshet, "run", `${name}.toml`, "--partition", day];
  }
  const varsOf = (day) => JSON.stringify({ partition_date: day, partition_start: day, partition_end: "2027-01-01" });
  const sides = [
    ["dbt build", (day) => ["dbt", "build", "--vars", varsOf(day)]],
    ["one node", imported("one", "--one-node")],
    ["a node for each model and test", imported("each")],
  ].map(([title, command]) => ({ title, command, wall: [], cpu: [] }));

  for (let round = 0; round < rounds; round++) {
    // A new day, as in real use: other vars make dbt parse the whole project again.
    const day = new Date(Date.UTC(2026, 8, 14 - round)).toISOString().slice(0, 10);
    for (const { command, wall, cpu } of sides) {
      const began = performance.now();
      run(["sh", "-c", timed(log), "sh", ...command(day)]);
      wall.push((performance.now() - began) / 1000);
      cpu.push(secondsIn(log));
    }
  }
  const cells = (side, kind) => [
    median(side[kind]).toFixed(1),
    (median(side[kind]) / median(sides[0][kind])).toFixed(2),
  ];
  printTable([
    ["4 assets and 2 tests", "wall s", "ratio", "CPU s", "ratio"],
    ...sides.map((side) => [side.title, ...cells(side, "wall"), ...cells(side, "cpu")]),
  ]);
  rmSync(folder, { recursive: true });
}
