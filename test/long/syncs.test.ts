// strace gives every write and sync. From those the test builds what a power cut would leave as each task starts.
import { readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { describe, expect, test } from "vitest";
import { driverPath } from "../../scripts/sqlite-driver.mjs";
import { recordsBucket } from "../../src/storage/records/records.js";
import { openSqliteStore } from "../../src/storage/sqlite/store.js";
import { forBothKinds } from "../support/kinds.js";
import { scratchFolder, sh } from "../support/project.js";
import { hasStrace } from "../support/strace.js";

const upstreams = { a: [], b: ["a"], c: ["a"], each: ["a"], d: ["b", "c", "each"], e: ["d"] };
const nodes = Object.entries(upstreams).map(([name, after]) =>
  sh(name, `: starts-${name}; echo [1,2]`, { after, ...(name === "each" && { each: "{{ upstream.a }}" }) }),
);

const unhex = (text) => Buffer.from(text.replaceAll("\\x", ""), "hex");

/** A program counts from when it is asked for, and any other call from when it has returned. */
function* callsIn(trace) {
  const begun = new Map();
  for (const [, pid, text] of trace.matchAll(/^(\d+) +(.*)$/gm)) {
    const isUnfinished = text.endsWith(" <unfinished ...>");
    if (text.startsWith("execve(")) yield text;
    else if (isUnfinished) begun.set(pid, text.replace(" <unfinished ...>", ""));
    else if (!text.startsWith("<... execve")) yield text.replace(/^<\.\.\. \w+ resumed>/, () => begun.get(pid));
  }
}

/** Yields each node that starts, with the content of the store's files as of their last syncs. */
function* startsIn(trace, database) {
  const written = new Map([["freshet.db", database]]);
  const synced = new Map(written);
  for (const call of callsIn(trace)) {
    const starts = call.startsWith("execve(") && /starts-(\w+)/.exec(call.replace(/(\\x..)+/g, unhex));
    if (starts) yield [starts[1], new Map(synced)];
    const [, name, path = "", rest] = /^(\w+)\(\d+<(.*?)>(.*)\) += \d+/.exec(call) ?? [];
    const file = basename(unhex(path).toString());
    if (!/^freshet\.db(-wal)?$/.test(file)) continue;
    const before = written.get(file) ?? Buffer.alloc(0);
    if (name === "pwrite64") {
      const [, hex, length, offset] = /"(.*)", (\d+), (\d+)/.exec(rest);
      const after = Buffer.concat([before], Math.max(before.length, Number(offset) + Number(length)));
      unhex(hex).copy(after, Number(offset));
      written.set(file, after);
    } else if (name === "ftruncate") written.set(file, Buffer.concat([before], Number(rest.slice(1))));
    else synced.set(file, before);
  }
}

async function recordedIn(files) {
  const folder = scratchFolder();
  for (const [name, bytes] of files) writeFileSync(join(folder, name), bytes);
  const store = await openSqliteStore(folder);
  const entries = await store.bucket(recordsBucket, "plain").list({ pattern: "swale.tasks.g.none.*" });
  await store.close();
  return entries
    .map(({ value }) => JSON.parse(value))
    .flatMap(({ node, status }) => (status === "succeeded" ? node : []));
}

/** For each node, the upstreams whose records a power cut at its start would lose. */
async function atRisk(project, env) {
  await project.freshet(`publish ${project.file}`);
  const database = readFileSync(project.path("store/freshet.db"));
  // A slow disk, so that a start which does not wait for the sync overtakes it.
  const flags =
    "-f -y -xx -s 70000 -o trace -e trace=execve,pwrite64,ftruncate,fsync,fdatasync -e inject=fsync,fdatasync:delay_enter=50ms";
  const traced = project.spawn("strace", [...flags.split(" "), "freshet", "run", project.file], { env });
  expect(await traced.ended).toMatchObject({ exit: 0 });
  const risks = {};
  for (const [node, files] of startsIn(project.read("trace"), database)) {
    const recorded = await recordedIn(files);
    risks[node] ??= upstreams[node].filter((upstream) => !recorded.includes(upstream));
  }
  return risks;
}

describe.runIf(hasStrace)("as a task's process starts", () => {
  forBothKinds((Kind) => {
    test("its upstreams' records are on the disk", async () => {
      expect(await atRisk(new Kind(nodes))).toEqual({ a: [], b: [], c: [], each: [], d: [], e: [] });
    });

    test("they are found missing if commits do not sync", async () => {
      const project = new Kind(nodes);
      project.write(
        "careless.cjs",
        `const { prototype } = require(${JSON.stringify(driverPath)});
        const { exec } = prototype;
        prototype.exec = function (sql) { return exec.call(this, sql.replace("synchronous = FULL", "synchronous = NORMAL")); };`,
      );
      expect(await atRisk(project, { NODE_OPTIONS: "--require ./careless.cjs" })).toEqual(upstreams);
    });
  });
});
