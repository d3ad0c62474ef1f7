// Bugs that a maintainer might write. Each replaces one piece of the real source, and the simulation must find it.

export const plantedBugs = [
  {
    name: "a task state that is written without its compare-and-set",
    file: "src/engine/turns/turn-commit.ts",
    right: "state, revision, needs)",
    wrong: 'state, state.state === "running" ? undefined : revision, needs)',
    breaks: /invariant [35]/,
  },
  {
    name: "a claim that does not need the results of its own turn",
    file: "src/engine/turns/turn-commit.ts",
    right: "write.view && this.expected.get(write.view)",
    wrong: "undefined",
    breaks: /invariant 2/,
  },
  {
    name: "a view that keeps a result which the store refused",
    file: "src/engine/turns/turn-commit.ts",
    right: "if (result?.expectedIn) feed?.discard(result.expectedIn);",
    wrong: "",
    breaks: /invariant [26]/,
  },
  {
    name: "a turn whose results are not synced",
    file: "src/engine/turns/turn-commit.ts",
    right: 'this.sync ||= state.state === "ended";',
    wrong: 'this.sync = state.state === "ended";',
    breaks: /invariant 1/,
  },
  {
    name: "an operation without its compare-and-set",
    file: "src/features/runs/operation.ts",
    right: "records.runs.update(storeKeys.run(name), run, revision)",
    wrong: "records.runs.put(storeKeys.run(name), run)",
    breaks: /invariant 1: .* lost an operation/,
  },
  {
    name: "an operation that is acknowledged before it is written",
    file: "src/features/runs/operation.ts",
    right:
      'return (await records.runs.update(storeKeys.run(name), run, revision)) === "conflict" ? undefined : { run, raised };',
    wrong: "records.runs.update(storeKeys.run(name), run, revision).catch(() => {}); return { run, raised };",
    breaks: /invariant 1/,
  },
  {
    name: "a record that is not synced",
    file: "src/storage/records/heads.ts",
    right: "await records.commit(writes)",
    wrong: "await records.commit(writes, { sync: false })",
    breaks: /invariant 1: .* not synced/,
  },
  {
    name: "a record of a stale rerun count over a newer one",
    file: "src/core/runs/heads.ts",
    right: "head.rerun > rerun || ",
    wrong: "",
    breaks: /invariant 3: .* no lower/,
  },
  {
    name: "a record that is replaced before it is in the history",
    file: "src/storage/records/heads.ts",
    right: "writes: [keep, outcomes.writeOf(key, head, old.revision, [at])]",
    wrong: "writes: [keep, outcomes.writeOf(key, head, old.revision, needs)]",
    breaks: /invariant 1: .* is lost/,
  },
  {
    name: "a node's record ahead of its assets'",
    file: "src/storage/records/task-results.ts",
    right: "if (hasParts(task.node)) await moveAssetHeads(",
    wrong:
      "await moveHead(records, task.run, storeKeys.record(task.run, task.node), record); if (hasParts(task.node)) await moveAssetHeads(",
    breaks: /invariant 6: .* disagrees/,
  },
  {
    name: "a run that is left out of the index of open runs",
    file: "src/features/runs/operation.ts",
    right: "await records.open.put(",
    wrong: "if (revision === 0) await records.open.put(",
    breaks: /invariant 6/,
  },
  {
    name: "a schedule's cursor that moves before its tick",
    file: "src/features/schedules/cron-scheduler.ts",
    right: "await this.fire(graph, record.definition, due);",
    wrong: `await records.cursors.put(storeKeys.cursor(graph), { fired_at_ms: last.atMs }, noSync);
      await this.fire(graph, record.definition, due);`,
    breaks: /invariant 7: .* missed/,
  },
  {
    name: "a run that forgets which tick it has had",
    file: "src/features/schedules/tick-work.ts",
    right: "trustedCursor(run.fired_at_ms, nowMs) >= atMs",
    wrong: "trustedCursor(run.fired_at_ms, nowMs) > atMs",
    breaks: /invariant 7: .* twice/,
  },
  {
    name: "a worker that is given up before its heartbeat expires",
    file: "src/engine/scheduler/liveness.ts",
    right: "if (heartbeat || this.pauses.wasRecentlyPaused",
    wrong:
      "if ((heartbeat && this.platform.clock.now() - heartbeat.renewed_at_ms < 5000) || this.pauses.wasRecentlyPaused",
    breaks: /invariant [35]/,
  },
  {
    name: "a frozen worker's tasks that outlast their pool's lease",
    file: "src/engine/worker/fence.ts",
    right: "this.setDeadline?.(leftMs - killMarginMs);",
    wrong: "",
    breaks: /invariant 8/,
  },
  {
    name: "an old offer that is taken up after its run has expired",
    file: "src/engine/worker/worker.ts",
    right: ' || run.state === "expired";',
    wrong: ";",
    breaks: /invariant 3/,
  },
  {
    name: "a run that offers its tasks before it has a permit",
    file: "src/engine/scheduler/run-limiter.ts",
    right: "return this.isGranted && !this.awaitsPermit;",
    wrong: "return this.isGranted;",
    breaks: /invariant 8: .* max_active_runs/,
  },
  {
    name: "an offer that is never sent again",
    file: "src/engine/scheduler/scheduler.ts",
    right: "offers.repeatUnclaimed();",
    wrong: "",
    breaks: /invariant 6/,
  },
];
