// The programs that are compared. Each runs `true` once for every task of a graph, on two slots.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import Database from "better-sqlite3";

const path = (relative) => fileURLToPath(new URL(relative, import.meta.url));

/** Each task's upstreams. A chain is `size` tasks in a row; a fan is a root, `size` parallel tasks and a join. */
export function tasksOf({ shape, size }) {
  const names = Array.from({ length: size }, (_, i) => `t${i}`);
  if (shape === "chain") return names.map((name, i) => [name, i === 0 ? [] : [names[i - 1]]]);
  return [["root", []], ...names.map((name) => [name, ["root"]]), ["join", names]];
}

export function countRows(file, query) {
  const db = new Database(file);
  const count = db.prepare(query).pluck().get();
  db.close();
  return count;
}

/** `prepare` writes a side's files and gives its command. `ran` counts the tasks that it really finished. */
export const sides = {
  make: {
    title: "make -j2",
    durability: "not recorded",
    prepare(folder, work) {
      const tasks = tasksOf(work);
      const rules = tasks.map(([name, upstreams]) => `${name}: ${upstreams.join(" ")}\n\ttrue\n`);
      const head = `.PHONY: all ${tasks.map(([name]) => name).join(" ")}\nall: ${tasks.at(-1)[0]}\n`;
      writeFileSync(join(folder, "Makefile"), head + rules.join(""));
      return ["make", "-j2"];
    },
    ran: (_, stdout) => stdout.match(/^true$/gm).length,
  },
  floor: {
    title: "least Node runner",
    durability: "synced to SQLite",
    prepare: (_, { shape, size }) => [process.execPath, path("floor.cjs"), shape, String(size)],
    ran: (folder) => countRows(join(folder, "floor.db"), "SELECT count(*) FROM done"),
  },
  freshet: {
    title: "freshet",
    durability: "synced to SQLite",
    prepare(folder, work) {
      const nodes = tasksOf(work).map(
        ([name, upstreams]) =>
          `[[node]]\nname = "${name}"\nproduces = "${name}"\nconsumes = ${JSON.stringify(upstreams)}\n` +
          'operator = "subprocess"\n[node.params]\nargv = ["true"]\n',
      );
      writeFileSync(join(folder, "graph.toml"), ['[graph]\nname = "bench"\n', ...nodes].join("\n"));
      return [
        process.execPath,
        path("../dist/freshet.js"),
        "run",
        "graph.toml",
        "--concurrency",
        "2",
        "--store",
        "store",
      ];
    },
    ran: (folder) =>
      countRows(
        join(folder, "store", "freshet.db"),
        "SELECT count(*) FROM entries WHERE key LIKE 'swale.assets.%' AND value ->> 'status' = 'succeeded'",
      ),
  },
};
