// A result depends on the files that its program used, though nothing lists them.
// @module-tag tools
import { cpSync, rmSync, symlinkSync, utimesSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { Database } from "../../scripts/sqlite-driver.mjs";
import { startDaemon } from "../support/daemon.js";
import { Project, sh } from "../support/project.js";
import { days, planned, runStale, track, writeAll } from "./plans.js";

const permission = process.allowedNodeEnvironmentFlags.has("--permission")
  ? "--permission"
  : "--experimental-permission";
const quiet = { params: { stdout: "log" } };

/**
 * Each program has a folder of its own. It uses the files in `used`, and tracing must not report the folder's other
 * files.
 */
const programs = {
  python_import: ["python3 main.py", "lib/rates.py", { "main.py": "from lib import rates", "lib/__init__.py": "" }],
  python_late_import: [
    "python3 main.py",
    "late.py",
    { "main.py": "import importlib; importlib.import_module('la' + 'te')" },
  ],
  python_module: ["python3 -m job", "job/__main__.py", { "job/__init__.py": "" }],
  python_inline: ["python3 -c 'import rates'", "rates.py", {}],
  python_here: ["python3 - <<END\nimport rates\nEND", "rates.py", {}],
  python_shebang: ["./main.py", "rates.py", { "main.py": "#!/usr/bin/env python3\nimport rates" }],
  python_own_path: ["PYTHONPATH=lib python3 main.py", "lib/rates.py", { "main.py": "import rates" }],
  python_isolated: ["env -i PATH=$PATH python3 main.py", "rates.py", { "main.py": "import os, rates as r" }],
  python_sql: [
    "python3 main.py",
    "q.sql",
    { "main.py": "import pathlib; (pathlib.Path('.') / ('q.' + 'sql')).read_text()" },
  ],
  python_child: ["python3 main.py", "step.sh", { "main.py": "import subprocess; subprocess.run(['sh', 'step.sh'])" }],
  node_require: ["node main.cjs", "rates.cjs", { "main.cjs": "require('./rat' + 'es.cjs')" }],
  node_import: ["node main.mjs", "rates.mjs", { "main.mjs": "await import('./rat' + 'es.mjs')" }],
  node_read: [
    "node main.mjs",
    "in.csv",
    { "main.mjs": "import { readFile } from 'node:fs/promises'; await readFile('in.' + 'csv')" },
  ],
  node_child: [
    "node main.cjs",
    "rates.py",
    { "main.cjs": "require('child_process').execSync('python3 -c \"import rates\"')" },
  ],
  shell_source: [
    "./main.sh",
    "lib/common.sh",
    { "main.sh": '#!/bin/sh\nhere=$(cd "$(dirname "$0")" && pwd)\n. "$here/lib/common.sh"' },
  ],
  shell_argument: ["sh main.sh in.csv", "in.csv", { "main.sh": 'wc -l "$1"' }],
  shell_redirection: ["wc -l < 'in put.csv'", "in put.csv", {}],
  shell_substitution: ['echo "$(cat q.sql)"', "q.sql", {}],
  shell_glob: ["for f in parts/*.csv; do cat $f; done", "parts/a.csv", {}],
  shell_folder: ["cd sub && timeout 60 bash -e run.sh", "sub/run.sh", {}],
  shell_flag: ["awk -f sum.awk /dev/null", "sum.awk", {}],
  shell_branch: ["if [ -z $DEV ]; then C=a.conf; else C=b.conf; fi; . ./$C", "a.conf", { "b.conf": "" }],
  shell_list: ['NAMES="a b"; for n in $NAMES; do cat $n.txt; done', "b.txt", { "a.txt": "" }],
  shell_array: [`bash -c 'all=(a.txt); all+=(b.txt); cat "\${all[@]}"'`, "b.txt", { "a.txt": "" }],
  shell_options: ["sh main.sh -i in.csv", "in.csv", { "main.sh": 'while getopts i: o; do cat "$OPTARG"; done' }],
  shell_function: ['retry() { shift; "$@"; }; retry 3 sh main.sh', "lib.sh", { "main.sh": ". ./lib.sh" }],
  shell_wrapper: ["timeout -s KILL 60 ./main.sh", "lib.sh", { "main.sh": "#!/bin/sh\n. ./lib.sh" }],
  shell_unwritten: ["[ -e in.csv ] || echo 1 > in.csv; cat in.csv", "in.csv", {}],
  shell_find: ["find in -name '*.csv' | xargs cat", "in/deep/a.csv", {}],
  shell_ls: ["for f in $(ls sql/*.sql); do cat $f; done", "sql/a.sql", {}],
  shell_recursive: ["grep -r o in", "in/a.csv", {}],
  query_includes: ["perl -ne 1 < a.sql", "c.sql", { "a.sql": ".read b.sql", "b.sql": "\\i c.sql" }],
  variables_file: [". ./prod.env; echo 1", "prod.env", {}],
  node_restricted: [
    `node ${permission} '--allow-fs-read=*' main.cjs`,
    "rates.cjs",
    { "main.cjs": "require('./rates.cjs')" },
  ],
  depfile: ['echo hidden.bin > "$FRESHET_DEPFILE"', "hidden.bin", {}],
  depfile_for_make: [`printf 'out.o: a.h \\\\\\n my\\\\ b.h\\n' > "$FRESHET_DEPFILE"`, "my b.h", {}],
};

test("an edit of what a program ran, imported, sourced or read makes it stale, and no other edit does", async () => {
  const entries = Object.entries(programs);
  const project = new Project(entries.map(([name, [command]]) => sh(name, command, { ...quiet, cwd: name })));
  const commented = (file, text) => (file.endsWith("js") ? `// ${text}\n` : `# ${text}\n`);
  const writeUsed = (text) => {
    for (const [name, [, used]] of entries) project.write(`${name}/${used}`, commented(used, text));
  };
  for (const [name, [, , others]] of entries)
    writeAll(project, Object.fromEntries(Object.entries(others).map(([file, text]) => [`${name}/${file}`, text])));
  writeUsed("one");
  await runStale(project);

  writeUsed("one");
  for (const [name] of entries) writeAll(project, { [`${name}/unused.py`]: "", [`${name}/unused.csv`]: "" });
  expect(await planned(project)).toEqual({});
  const moved = new Project();
  cpSync(project.dir, moved.dir, { recursive: true });
  moved.env.FRESHET_STORE = project.env.FRESHET_STORE;
  expect(await planned(moved)).toEqual({});

  writeUsed("two");
  expect(await planned(project)).toEqual(
    Object.fromEntries(entries.map(([name, [, used]]) => [name, `${name}/${used} changed`])),
  );
  await runStale(project);
  expect(await planned(project)).toEqual({});
});

test("Python runs a module's new code after an edit of the same length within a second, and keeps the user's sitecustomize", async () => {
  const project = new Project([sh("a", "python3 main.py", { params: { env: { PYTHONPATH: "site" } } })]);
  writeAll(project, {
    "main.py": "import rates, builtins; print(rates.RATE + builtins.MORE)",
    "site/sitecustomize.py": "import builtins; builtins.MORE = 10",
  });
  for (const rate of [1, 2]) {
    project.write("rates.py", `RATE = ${rate}`);
    utimesSync(project.path("rates.py"), 1e9, 1e9);
    await runStale(project);
    expect(await project.output("a")).toBe(String(10 + rate));
  }
});

test("a file that changes while the task runs leaves it stale, and a secret that rotates does not", async () => {
  const project = new Project([sh("a", "python3 main.py", quiet), sh("b", ". ./.env")]);
  const wait = "while not os.access('go', os.F_OK): time.sleep(0.01)";
  writeAll(project, {
    "in.csv": "1",
    ".env": "A=1",
    "main.py": `import os, time\nopen('in.csv').read()\nopen('started', 'w')\n${wait}`,
  });
  const running = project.startRun();
  await expect.poll(() => project.has("started"), { timeout: 60_000 }).toBe(true);
  writeAll(project, { "in.csv": "22", go: "" });
  await running.ended;
  project.write(".env", "A=2");
  expect(await planned(project)).toEqual({ a: "in.csv changed while the task ran" });
});

test("a project that is reached through a link goes by the release that the link leads to", async () => {
  const project = new Project();
  for (const release of [1, 2]) {
    project.graph([sh("a", "python3 {{ graph.dir }}/main.py")], {}, `releases/${release}/graph.toml`);
    writeAll(project, {
      [`releases/${release}/main.py`]: "import rates",
      [`releases/${release}/rates.py`]: `RATE = ${release}`,
    });
  }
  symlinkSync("releases/1", project.path("current"));
  await project.freshet("run current/graph.toml");
  expect(await project.json("plan current/graph.toml")).toEqual([]);
  rmSync(project.path("current"));
  symlinkSync("releases/2", project.path("current"));
  expect(await project.json("plan current/graph.toml")).toMatchObject([{ reason: "rates.py changed" }]);
});

test("a script that calls itself within loops is followed only so far", async () => {
  const project = new Project([sh("a", "sh again.sh stop")]);
  project.write(
    "again.sh",
    '[ "$1" = stop ] && exit\nfor a in 1 2 3 4 5 6; do for b in 1 2 3 4 5 6; do sh again.sh; done; done',
  );
  await runStale(project);
  project.write("again.sh", "true");
  expect(await planned(project)).toEqual({ a: "again.sh changed" });
});

test("shipped files count for a program that cannot be followed, but not for one that can", async () => {
  const nodes = [
    sh("unseen", "perl -e 'do q(./lib/a.) . q(pl)'"),
    sh("seen", "python3 lib/b.py"),
    sh("plain", "echo 1"),
  ];
  const project = new Project(nodes, { files: ["lib", "graph.toml"] });
  writeAll(project, { "lib/a.pl": "1;", "lib/b.py": "" });
  await runStale(project);
  project.graph(nodes, { files: ["lib", "graph.toml"], description: "edited" });
  expect(await planned(project)).toEqual({});
  project.write("lib/a.pl", "2;");
  expect(await planned(project)).toEqual({ unseen: "lib/a.pl changed" });
  await runStale(project);
  project.write("lib/new.pl");
  expect(await planned(project)).toEqual({ unseen: "lib/new.pl is new" });
});

test("a daemon goes by the published copy of an imported module", async () => {
  const project = new Project([sh("a", "python3 {{ graph.dir }}/tasks/load.py")], {
    partition: "daily",
    files: ["tasks"],
  });
  writeAll(project, {
    "tasks/load.py": "from rates import RATE; print(RATE)",
    "tasks/rates.py": "RATE = 1",
    "tasks/other.py": "",
  });
  await project.freshet("publish graph.toml");
  await startDaemon(project, "--no-web");
  const backfill = async () => {
    expect(await project.freshet(`backfill g ${days(1, 1)} --stale --wait`)).toMatchObject({ exit: 0 });
    return (await project.json("history g 20260901")).length;
  };
  expect(await backfill()).toBe(1);
  expect(await planned(project, days(1, 1))).toEqual({});
  project.write("tasks/other.py", "# edited");
  await project.freshet("publish graph.toml");
  project.write("tasks/rates.py", "RATE = 20");
  expect(await backfill()).toBe(1);
  await project.freshet("publish graph.toml");
  expect(await backfill()).toBe(2);
  expect((await project.freshet("output g 20260901 a")).stdout).toBe("20\n");
});

describe("over partitions", () => {
  const daily = { partition: "daily" };
  const forDays = (nodes, reason, ...numbers) =>
    Object.fromEntries(numbers.flatMap((day) => nodes.split(" ").map((node) => [`${day} ${node}`, reason])));

  test("code counts for all, own data for its partition, shared data for the newest, and archived data for none", async () => {
    const project = new Project(
      [
        sh("own", "cat in/{{ partition.date }}.csv"),
        sh("hive", "python3 hive.py {{ partition.date }}"),
        sh(
          "unspelled",
          'cat batch-$(echo {{ partition }} | cut -c8).csv; echo batch-$(echo {{ partition }} | cut -c8).csv > "$FRESHET_DEPFILE"',
        ),
        sh("shared", "cat export.csv"),
        sh("sql", "cat q.sql"),
        sh("tracked", "cat rates.json"),
      ],
      daily,
    );
    const writeData = (text) => {
      for (const day of [1, 2, 3])
        for (const file of [`in/2026-09-0${day}.csv`, `year=2026/month=9/day=${day}/a.csv`, `batch-${day}.csv`])
          project.write(file, text);
    };
    writeData("1");
    const hive =
      "import sys, glob\nfor f in glob.glob(f'year=2026/month=9/day={int(sys.argv[1][-2:])}/*.csv'): open(f)";
    writeAll(project, { "export.csv": "1", "q.sql": "1", "rates.json": "1", "hive.py": hive });
    await track(project, "rates.json");
    await runStale(project, days(1, 3));

    const edited = [
      "in/2026-09-02.csv",
      "year=2026/month=9/day=1/b.csv",
      "batch-2.csv",
      "export.csv",
      "q.sql",
      "rates.json",
    ];
    for (const file of edited) project.write(file, "2");
    const ofCode = {
      ...forDays("sql", "q.sql changed", 1, 2, 3),
      ...forDays("tracked", "rates.json changed", 1, 2, 3),
    };
    expect(await planned(project, days(1, 3))).toEqual({
      ...ofCode,
      "2 own": "in/2026-09-02.csv changed",
      "1 hive": "year=2026/month=9/day=1/b.csv is new",
      "2 unspelled": "batch-2.csv changed",
      "3 shared": "export.csv changed",
    });

    // The export is now the fourth day's, so the third must not be rerun from it.
    writeAll(project, { "in/2026-09-04.csv": "4", "batch-4.csv": "4" });
    await runStale(project, days(1, 4));
    expect((await project.freshet("output g 20260903 shared")).stdout).toBe("1\n");
    for (const archived of ["in", "year=2026", "batch-2.csv", "export.csv"])
      rmSync(project.path(archived), { recursive: true });
    expect(await planned(project, days(1, 4))).toEqual({});
  });

  test("settings and dated SQL count for all, a computed folder for its day, and a dated export for the newest", async () => {
    const project = new Project(
      [
        sh("settings", "cat app.yaml prod.env", quiet),
        sh("migrations", "cat m/*.sql"),
        sh("export", "cat export_*.csv"),
        sh("folder", "cat $(date -d {{ partition.date }} +in/%Y%m%d)/*.csv", quiet),
      ],
      daily,
    );
    for (const file of [
      "app.yaml",
      "m/20240101_first.sql",
      "export_2026-10-01.csv",
      "in/20260901/a.csv",
      "in/20260902/a.csv",
    ])
      project.write(file);
    project.write("prod.env", "REGION=north\nAPI_TOKEN=one");
    await runStale(project, days(1, 2));
    for (const file of ["app.yaml", "m/20261001_more.sql", "export_2026-10-02.csv", "in/20260901/b.csv"])
      project.write(file, "1");
    project.write("prod.env", "REGION=north\nAPI_TOKEN=two");
    expect(await planned(project, days(1, 2))).toEqual({
      ...forDays("settings", "app.yaml changed", 1, 2),
      ...forDays("migrations", "m/20261001_more.sql is new", 1, 2),
      "2 export": "export_2026-10-02.csv is new",
      "1 folder": "in/20260901/b.csv is new",
    });
  });

  test("a file that was missing when it was opened makes its partition stale once it exists", async () => {
    const project = new Project(
      [
        sh("python", "python3 look.py {{ partition.date }}"),
        sh("shell", "[ -e in/{{ partition.date }}.csv ] || echo 0"),
        sh("listing", "python3 list.py {{ partition.date }}"),
      ],
      daily,
    );
    writeAll(project, {
      "look.py": "import os, sys; os.path.exists(f'in/{sys.argv[1]}.csv')",
      "list.py": "import os, sys; [open('in/' + f) for f in os.listdir('in') if sys.argv[1] in f]",
      "in/2026-09-01.csv": "",
    });
    await runStale(project, days(1, 3));
    writeAll(project, { "in/2026-09-02.csv": "", "in/2026-09-04.csv": "" });
    expect(await planned(project, days(1, 3))).toEqual(forDays("python shell listing", "in/2026-09-02.csv is new", 2));
  });

  test("a log, a database and an intermediate file that all partitions write keep nothing stale", async () => {
    const project = new Project(
      [
        sh("load", "python3 load.py {{ partition }}; echo {{ partition }} > staged.csv", { produces: "load" }),
        sh("count", "python3 count.py; wc -l run.log staged.csv >&2; echo counted >> run.log", {
          produces: "count",
          consumes: ["load"],
        }),
        sh("tidy", "python3 load.py {{ partition }}", { consumes: ["count"], produces: "tidy" }),
      ],
      daily,
    );
    const open = "import sqlite3, sys; db = sqlite3.connect('all.db', timeout=60)\n";
    writeAll(project, {
      "load.py": `${open}db.execute('create table if not exists t (d)'); db.execute('insert into t values (?)', sys.argv[1:]); db.commit()`,
      "count.py": `${open}db.execute('select * from t')`,
      "run.log": "",
    });
    await track(project, "run.log");
    await runStale(project, days(1, 3));
    await runStale(project, `${days(1, 1)} --all`);
    expect(await planned(project, days(1, 3))).toEqual({});
  });
});

test("for a library that opens files unseen, the data that its code and SQL mention counts", async () => {
  const query = (name) => sh(name, `python3 query.py ${name} {{ partition.date }}`, { produces: name });
  const project = new Project([query("own"), query("load")], { partition: "daily" });
  writeAll(project, {
    // It stands in for the library, whose name is what counts.
    "site-packages/duckdb.py": "import ctypes\ndef load(): ctypes.CDLL(None).system(b'echo row >> all.duckdb')",
    "query.py":
      "import sys; sys.path.append('site-packages'); import duckdb\nopen(sys.argv[1] + '.sql'); 'all.duckdb'; sys.argv[1] == 'load' and duckdb.load()",
    "own.sql": "from 'in/$day.parquet' join read_csv('lookup.csv')",
    "load.sql": "",
  });
  const data = ["in/2026-09-01.parquet", "in/2026-09-02.parquet", "lookup.csv", "other.csv", "all.duckdb"];
  for (const file of data) project.write(file, "1");
  await runStale(project, `${days(1, 2)} --concurrency 1`);
  for (const file of data.toSpliced(1, 1)) project.write(file, "2");
  expect(await planned(project, days(1, 2))).toEqual({
    "1 own": "in/2026-09-01.parquet changed",
    "2 own": "lookup.csv changed",
  });
});

test("a library that opens files unseen counts those of a listing, a computed name, settings and a variable", async () => {
  const scripts = {
    listing: "import glob; glob.glob('listing/*.csv')",
    computed: "[f'computed/{name}.csv' for name in 'a']",
    settings: "open('paths.yaml').read()",
    variable: "",
  };
  const project = new Project(
    Object.keys(scripts).map((name) =>
      sh(name, `${name === "variable" ? "IN=variable/a.csv " : ""}python3 ${name}.py`),
    ),
  );
  writeAll(project, { "site-packages/polars.py": "", "paths.yaml": "input: settings/a.csv" });
  for (const [name, code] of Object.entries(scripts))
    writeAll(project, {
      [`${name}.py`]: `import sys; sys.path.append('site-packages'); import polars\n${code}`,
      [`${name}/a.csv`]: "1",
    });
  await runStale(project);
  for (const name of Object.keys(scripts)) project.write(`${name}/a.csv`, "2");
  expect(await planned(project)).toEqual(
    Object.fromEntries(Object.keys(scripts).map((name) => [name, `${name}/a.csv changed`])),
  );
});

test("a call of make counts the recipes of its target, and what it writes among shipped files keeps nothing stale", async () => {
  const project = new Project([sh("a", "make -s report")], { files: ["lib"] });
  const makefile =
    "STEP = step.sh\nother:\n\tsh other.sh\nreport: first\nfirst:\n\t@sh $(STEP)\n\tperl -e 'open F, q(>lib/out); print F rand'\n";
  // It stands in for make, which a machine may lack.
  writeAll(project, {
    Makefile: makefile,
    "step.sh": "",
    "other.sh": "",
    "lib/out": "",
    "bin/make": "#!/bin/sh\nperl -e 'open F, q(>lib/out); print F rand'",
  });
  await runStale(project);
  project.write("other.sh", "# edited");
  expect(await planned(project)).toEqual({});
  writeAll(project, { Makefile: `${makefile}# edited`, "step.sh": "# edited" });
  expect(await planned(project)).toEqual({ a: "Makefile, step.sh changed" });
});

test("a command that nests too deep to be followed depends on the shipped files", async () => {
  const calls = Array.from({ length: 10 }, (_, i) => `f${i}() { f${i + 1}; }`).join("; ");
  const nodes = [sh("calls", `${calls}; f10() { . lib/a.sh; }; f0`), sh("wrappers", `${"env ".repeat(20)}sh lib/a.sh`)];
  const project = new Project(nodes, { files: ["lib"] });
  project.write("lib/a.sh", "# one");
  await runStale(project);
  project.write("lib/a.sh", "# two");
  expect(await planned(project)).toEqual({ calls: "lib/a.sh changed", wrappers: "lib/a.sh changed" });
});

test("a database counts with its journal, also below an upstream that cannot be followed", async () => {
  const project = new Project([sh("a", "perl -e 1", { produces: "a" }), sh("b", "python3 b.py", { after: ["a"] })]);
  project.write(
    "b.py",
    "import sqlite3; print(sqlite3.connect('file:ref.db?mode=ro', uri=True).execute('select count(*) from t').fetchone()[0])",
  );
  const db = new Database(project.path("ref.db")).exec("pragma journal_mode = wal; create table t (a)");
  onTestFinished(() => db.close());
  for (const rows of [0, 1, 2]) {
    await runStale(project);
    expect(await project.output("b")).toBe(String(rows));
    db.exec("insert into t values (1)");
  }
});

test("a cutoff does not stand for a file that `writes` leaves out", async () => {
  const nodes = (text) => [
    sh("a", `echo ${text} > a.txt`, { produces: "a", cutoff: true }),
    sh("b", "cat a.txt", { produces: "b", consumes: ["a"] }),
  ];
  const project = new Project(nodes(1));
  await runStale(project);
  project.graph(nodes(2));
  await runStale(project);
  expect(await project.output("b")).toBe("2");
});

test("a mapped node depends on what its members read, and keeps none of them after a fix of its script", async () => {
  const project = new Project([sh("a", "python3 main.py {{ item }}", { each: "[1, 2]" })]);
  const main = (more) => `import sys; print(int(open(f'{sys.argv[1]}.txt').read()) + ${more})`;
  writeAll(project, { "main.py": main(0), "1.txt": "1", "2.txt": "two" });
  expect(await project.run()).toMatchObject({ exit: 1 });
  writeAll(project, { "main.py": main(10), "2.txt": "2" });
  await runStale(project);
  expect(await project.output("a")).toBe("[11,12]");
  project.write("2.txt", "3");
  expect(await planned(project)).toEqual({ a: "2.txt changed" });
});

test("a failed warning and a marked node are stale once their scripts change", async () => {
  const project = new Project([
    sh("a", "python3 a.py", { produces: "a" }),
    sh("check", "sh check.sh", { checks: "a", severity: "warn" }),
  ]);
  writeAll(project, { "a.py": "import rates", "rates.py": "", "check.sh": "exit 1" });
  await project.freshet("publish graph.toml");
  await project.freshet("mark g none a");
  await runStale(project);
  expect(await planned(project)).toEqual({});
  writeAll(project, { "rates.py": "# edited", "check.sh": "exit 0" });
  expect(await planned(project)).toEqual({ a: "rates.py changed", check: "check.sh changed" });
});

test("a long list of files goes to a blob, and still names the one that changed", async () => {
  const project = new Project([sh("a", "cat in/*.csv", quiet)]);
  for (let file = 0; file < 300; file++) project.write(`in/${file}.csv`, "1");
  await runStale(project);
  expect(JSON.stringify(await project.records("swale/tasks")).length).toBeLessThan(1000);
  project.write("in/77.csv", "2");
  expect(await planned(project)).toEqual({ a: "in/77.csv changed" });
});

test("a large file is read once for all commands, and again after a change that keeps its size and time", async () => {
  const project = new Project([sh("a", "wc -c < large.bin")]);
  const write = (letter) => {
    project.write("large.bin", letter.repeat(2_000_000));
    utimesSync(project.path("large.bin"), 1e9, 1e9);
  };
  const counter = `const fs = require("fs"), { createReadStream } = fs;
    fs.createReadStream = (path, ...rest) => (fs.appendFileSync("reads", "x"), createReadStream(path, ...rest));`;
  project.write("counter.cjs", counter);
  const counted = { env: { NODE_OPTIONS: "--require ./counter.cjs" } };
  write("a");
  await runStale(project);
  expect([await planned(project, "", counted), project.read("reads")]).toEqual([{}, ""]);
  write("b");
  expect([await planned(project, "", counted), project.read("reads")]).toEqual([{ a: "large.bin changed" }, "x"]);
});

test("what object_exists found is data: delivered again it is stale, and archived or shared with a later day it is not", async () => {
  const sensor = (name, file) => ({
    name,
    produces: name,
    operator: "object_exists",
    params: { url: `file://{{ graph.work }}/${file}` },
  });
  const rows = sh("rows", "wc -l < {{ partition.date }}.csv", { produces: "rows", consumes: ["own"] });
  const project = new Project([sensor("own", "{{ partition.date }}.csv"), sensor("flag", "_SUCCESS"), rows], {
    partition: "daily",
  });
  writeAll(project, { "2026-09-01.csv": "a\n", "2026-09-02.csv": "a\n", _SUCCESS: "" });
  await runStale(project, days(1, 2));
  writeAll(project, { "2026-09-01.csv": "a\nb\n", _SUCCESS: "" });
  rmSync(project.path("2026-09-02.csv"));
  expect(await planned(project, days(1, 2))).toEqual({
    "1 own": "2026-09-01.csv was delivered again",
    "1 rows": "2026-09-01.csv changed",
    "2 flag": "_SUCCESS was delivered again",
  });
  await runStale(project, days(1, 2));
  expect((await project.freshet("output g 20260901 rows")).stdout).toBe("2\n");
  expect(await planned(project, days(1, 2))).toEqual({});
});
