// Runs real daemons and operations on a virtual clock. Each daemon is a simulated process, which can be killed at any
// await.
import { stringify } from "smol-toml";
import { expect } from "vitest";
import { sleep } from "../../src/core/platform.js";
import { defaultTimings } from "../../src/core/timings.js";
import { Daemon } from "../../src/daemon/daemon.js";
import { OnceTally } from "../../src/daemon/once-summary.js";
import { RenameFollower } from "../../src/daemon/rename-follower.js";
import { parseDefinition } from "../../src/definition/toml/parse.js";
import { Engine } from "../../src/engine/engine.js";
import { queueRunAlerts } from "../../src/features/alerts/queue.js";
import { planBackfill, startBackfill } from "../../src/features/backfills/request.js";
import { publish } from "../../src/features/publishing/publish.js";
import { withGraphNames } from "../../src/features/renames/graph-naming.js";
import { MemoryStore } from "../../src/storage/memory/store.js";
import { underCurrentNames } from "../../src/storage/records/current-names.js";
import { openRecords } from "../../src/storage/records/records.js";
import { formatTime } from "../../src/util/time/duration.js";
import { dirs, node, succeeded } from "../engine/in-memory.js";
import { SimulatedProcess } from "../simulation/process.js";
import { seededRng } from "../support/rng.js";
import { VirtualClock } from "../support/virtual-clock.js";

export const [second, minute, hour, day] = [1000, 60_000, 3_600_000, 86_400_000];

/** A store in memory, a virtual clock that starts at `now`, and the daemons that a test starts on them. */
export class SimulatedSystem {
  processes = [];
  seesDeaths = true;
  faults = { crash: 0, slow: 0 };
  /** Each run that a daemon started, in order. */
  created = [];
  /** Each attempt as it started, and those that are running. */
  attempts = [];
  running = new Set();
  logged = [];
  /** Decides an attempt's duration (`ms`) and `result`. Tests replace it. */
  behave = () => ({});
  checker = {
    note() {},
    violated: (message) => expect.soft(message).toBeUndefined(),
    wrote: (key, value) => {
      if (!key.startsWith("swale.runs.") || value.epoch > 0 || value.state !== "active") return;
      this.created.push({ run: key.split(".").slice(2).join("/"), at: formatTime(this.clock.now()) });
    },
  };

  constructor(now, seed = 1) {
    this.rng = seededRng(seed);
    this.clock = new VirtualClock(Date.parse(now));
    this.store = new MemoryStore(this.clock);
    const platform = { clock: this.clock, random: this.rng.bytes, timings: defaultTimings, env: {}, user: "tester" };
    platform.disk = { host: "simulated", scan: async () => ({ accesses: [] }) };
    platform.probe = ({ process }) => (this.processes[process.pid - 1].isDead ? "gone" : "alive");
    this.app = { records: openRecords(this.store), platform };
  }

  /** Publishes a graph, from a simulated process if one is given. */
  async publish({ vars, pools, ...graph } = {}, nodes = [node("a")], source, alert, process = undefined) {
    const definition = await parseDefinition(
      "graph.toml",
      Buffer.from(stringify({ graph: { name: "g", ...graph }, vars, pools, node: nodes, source, alert })),
    );
    const { records, platform } = process ?? this.app;
    const app = await withGraphNames({ records: await underCurrentNames(records), platform }, [definition.graph]);
    await publish(app, definition, dirs, { takeAssets: false, force: false });
    if (!process) this.app.records = await underCurrentNames(records);
    return definition;
  }

  async backfill(request) {
    return startBackfill(this.app, await planBackfill(this.app, { graph: "g", ...request }));
  }

  /** Starts a daemon, and returns its process. The process gets the property `daemon` once that has started. */
  daemon(options) {
    const process = new SimulatedProcess(this, "daemon");
    const { records, platform, locate, onError } = process;
    const all = {
      ...{ role: "daemon", records, platform, locate, onError, queueAlerts: queueRunAlerts },
      ...{ runsSchedules: true, logRetentionMs: 90 * day, keepCopies() {} },
      slots: { each: 2, pools: {} },
      execute: (attempt) => this.#execute(process, attempt),
      log: (level, event, message) => this.logged.push({ level, event, message, pid: process.pid }),
      ...options,
    };
    const start = async () => {
      const renames = await RenameFollower.start(all, all.log, onError);
      const engine = await Engine.start({ ...all, records: renames.records });
      process.daemon = new Daemon(engine, { ...all, renames });
    };
    start().catch(onError);
    return process;
  }

  /** Starts `daemon --once`, and returns its process. That gets the property `summary` when it has exited. */
  once(options) {
    const tally = new OnceTally();
    const log = tally.counting((level, event, message) =>
      this.logged.push({ level, event, message, pid: process.pid }),
    );
    const onDone = (ending) => process.clock.after(0, () => process.exit(ending));
    const process = this.daemon({ exitsWhenDone: true, log, onDone, ...options });
    process.exit = async (ending = { outcome: "interrupted" }, graceMs = 30 * second) => {
      await process.daemon.stop(sleep(process.clock, graceMs));
      process.summary = tally.summary(ending);
      process.crash();
    };
    return process;
  }

  /** Runs `daemon --once` to its end, at a later time if one is given, and returns its summary. */
  async runOnce(time, options) {
    if (time) this.skipTo(time);
    const process = this.once(options);
    await this.clock.run(day, () => process.isDead);
    return process.summary;
  }

  #execute(process, attempt) {
    const { ms = 100, result = succeeded } = this.behave(attempt);
    const { graph, partition, node: name, params, number, idempotencyKey } = attempt;
    const entry = { graph, partition, node: name, argv: params.argv, number, idempotencyKey, atMs: this.clock.now() };
    this.attempts.push(entry);
    this.running.add(entry);
    entry.beside = [...this.running];
    process.onDeath(() => this.running.delete(entry));
    return new Promise((resolve) => {
      const end = () => resolve(this.running.delete(entry) && result);
      process.clock.after(ms, end);
      attempt.signal.addEventListener("abort", end);
    });
  }

  pass = (ms) => this.clock.run(ms);
  runTo = (time) => this.clock.run(Date.parse(time) - this.clock.now());
  /** Jumps to a time at once, which is safe while nothing is running. */
  skipTo = (time) => this.clock.jump(Date.parse(time) - this.clock.now());
  events = (name) => this.logged.filter(({ event }) => event === name).map(({ message }) => message);

  /** Advances the clock until `condition` holds. The condition may read the store. */
  async until(condition, limitMs = hour) {
    for (let waitedMs = 0; !(await condition()); waitedMs += 200) {
      if (waitedMs > limitMs) throw new Error(`this never held: ${condition}`);
      await this.pass(200);
    }
  }

  /** Advances the clock until `work` resolves, for an operation that waits on timers. */
  async finish(work) {
    let isDone = false;
    const result = work.finally(() => {
      isDone = true;
    });
    await this.clock.run(hour, () => isDone);
    return result;
  }

  run = async (partition, graph = "g") => (await this.app.records.runs.get(`swale.runs.${graph}.${partition}`))?.value;
  keys = (pattern) => this.store.bucket("freshet_records").keys(pattern);
  isIdle = async () => (await this.keys("freshet.open.**")).length === 0;
  backfillOf = async (id) => (await this.app.records.backfills.get(`freshet.backfills.${id}`)).value;
  finishBackfill = (id) => this.until(async () => (await this.backfillOf(id)).state !== "active");
}
