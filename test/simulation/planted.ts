// Bugs that a maintainer might write. Each replaces one piece of the real source, and the simulation must find it.

export const plantedBugs = [
  {
    name: "a claim without its compare-and-set",
    file: "src/worker/worker.ts",
    right: "records.claims.update(keys.claim(run.id, offer), progress, expected, ordered)",
    wrong: "records.claims.put(keys.claim(run.id, offer), progress, ordered)",
    breaks: /invariant [35]/,
  },
  {
    name: "a verb without its compare-and-set",
    file: "src/control/verb.ts",
    right: "records.runs.update(keys.run(name), run, revision)",
    wrong: "records.runs.put(keys.run(name), run)",
    breaks: /invariant 1: .* lost a verb/,
  },
  {
    name: "a verb that is acknowledged before it is written",
    file: "src/control/verb.ts",
    right: 'return (await records.runs.update(keys.run(name), run, revision)) !== "conflict";',
    wrong: "records.runs.update(keys.run(name), run, revision).catch(() => {}); return true;",
    breaks: /invariant 1/,
  },
  {
    name: "a record that is not synced",
    file: "src/records/endings.ts",
    right: "update(key, next, old?.revision ?? 0)",
    wrong: "update(key, next, old?.revision ?? 0, ordered)",
    breaks: /invariant 1: .* not synced/,
  },
  {
    name: "a record of a stale rerun count over a newer one",
    file: "src/records/endings.ts",
    right: "rerun >= record.rerun",
    wrong: "rerun === record.rerun",
    breaks: /invariant 3: .* no lower/,
  },
  {
    name: "a record that is replaced before it is in the history",
    file: "src/records/endings.ts",
    right: "if (!part) await records.outcomes.put(",
    wrong: "if (part) await records.outcomes.put(",
    breaks: /invariant 1: .* is lost/,
  },
  {
    name: "a node's record ahead of its assets'",
    file: "src/records/endings.ts",
    right: "if (hasParts(task.node)) await copyParts(",
    wrong:
      "await putRecord(records, task.run, keys.record(task.run, task.node), record); if (hasParts(task.node)) await copyParts(",
    breaks: /invariant 6: .* disagrees/,
  },
  {
    name: "a run that is left out of the index of open runs",
    file: "src/control/verb.ts",
    right: "await records.open.put(",
    wrong: "if (revision === 0) await records.open.put(",
    breaks: /invariant 6/,
  },
  {
    name: "a schedule's cursor that moves before its firing",
    file: "src/daemon/firer.ts",
    right: "await this.fire(graph, record.definition, due);",
    wrong: `await records.cursors.put(keys.cursor(graph), { fired_at_ms: last.atMs }, ordered);
      await this.fire(graph, record.definition, due);`,
    breaks: /invariant 7: .* missed/,
  },
  {
    name: "a run that forgets which firing it has had",
    file: "src/model/firing-work.ts",
    right: "trustedCursor(run.fired_at_ms, nowMs) >= atMs",
    wrong: "trustedCursor(run.fired_at_ms, nowMs) > atMs",
    breaks: /invariant 7: .* twice/,
  },
  {
    name: "a worker that is given up before its pulse ends",
    file: "src/scheduler/liveness.ts",
    right: "if (pulse || this.pauses.isRecent",
    wrong: "if ((pulse && this.world.clock.now() - pulse.renewed_at_ms < 5000) || this.pauses.isRecent",
    breaks: /invariant [35]/,
  },
  {
    name: "a frozen worker's tasks that outlast their pool's lease",
    file: "src/worker/fence.ts",
    right: "this.setDeadline?.(leftMs - killMarginMs);",
    wrong: "",
    breaks: /invariant 8/,
  },
  {
    name: "an old offer that is taken up after its run has expired",
    file: "src/worker/worker.ts",
    right: ' || run.state === "expired") return;',
    wrong: ") return;",
    breaks: /invariant 3/,
  },
  {
    name: "an offer that is never made again",
    file: "src/scheduler/scheduler.ts",
    right: "offers.repeatUnclaimed();",
    wrong: "",
    breaks: /invariant 6/,
  },
];
