// Three servers, two daemons and four workers at steady work. Each process has links of its own, and cannot see the others.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, vi } from "vitest";
import { keyPatterns } from "../../src/core/records/store-keys.js";
import { start } from "../../src/features/runs/start.js";
import { systemPlatform } from "../../src/platform/system-platform.js";
import { openStore } from "../../src/storage/location.js";
import { natsAddress } from "../../src/storage/nats-address.js";
import { openRecords, recordsBucket } from "../../src/storage/records/records.js";
import { startDaemon } from "../support/daemon.js";
import { Project } from "../support/project.js";
import { Proxies } from "../support/proxy.js";
import { attemptsIn } from "./checker.js";
import { Cluster } from "./cluster.js";
import { limit, script } from "./graphs.js";

const kinds = {
  daemon: { flags: "--no-worker", ready: "started" },
  worker: { flags: "--concurrency 4", ready: "working" },
};

export class Fleet {
  project = new Project();
  /** By name, the process that has it now. */
  processes = new Map();
  faults = [];
  changes = [];
  records = new Map();
  started = [];
  acknowledged = [];
  messages = 0;
  #ever = [];

  /** `tamper` may change what workers send. */
  static async start(tamper = (text) => text) {
    const fleet = new Fleet();
    const { project } = fleet;
    fleet.tamper = tamper;
    fleet.cluster = await Cluster.start();
    project.env.FRESHET_STORE = fleet.cluster.store;
    project.write("graph.ts", script);
    expect((await project.freshet("publish graph.ts")).stderr).toBe("");
    fleet.publishedAt = Date.now();
    await project.freshet(`pool limited --limit ${limit}`);
    const outageHandler = { shouldWait: () => true, onRecovered() {} };
    fleet.store = await openStore(natsAddress(fleet.cluster.store, {}), {
      create: true,
      mainBucket: recordsBucket,
      outageHandler,
    });
    onTestFinished(() => fleet.store.close());
    fleet.app = { records: openRecords(fleet.store), platform: systemPlatform() };
    const watch = await fleet.app.records.raw.watch({ from: "current" }, ({ key, value }) => {
      if (value === undefined) return;
      fleet.changes.push({ key, value: JSON.parse(value) });
      fleet.records.set(key, JSON.parse(value));
    });
    watch.done.catch((error) => {
      fleet.watchFault = error;
    });
    await Promise.all(
      ["daemon1", "daemon2", "worker1", "worker2", "worker3", "worker4"].map((name) => fleet.launch(name)),
    );
    return fleet;
  }

  async launch(name) {
    const command = name.slice(0, -1);
    const proxies = await Proxies.before(this.cluster.store);
    const count = (text) => {
      this.messages += text.match(/(^|\n)H?(PUB|MSG) /g)?.length ?? 0;
      return text;
    };
    const restore = () => {
      proxies.restore();
      proxies.toClient = count;
      proxies.toServer = (text) => count(command === "worker" ? this.tamper(text) : text);
    };
    restore();
    const who = `${name}.${this.#ever.length}`;
    const entry = { name, who, cut: () => proxies.cut(), restore };
    this.#ever.push(entry);
    const { flags, ready } = kinds[command];
    // The first gets no faults. The second is frozen, and a slot in a limited pool would get its tasks killed.
    // Only a worker that was started anew can take those over.
    const others = this.processes.has(name) ? ["busy"] : ["asleep", "busy"];
    const unserved = { worker1: ["asleep"], worker2: ["busy", "limited"] }[name] ?? others;
    const pools = unserved.map((pool) => ` --pool ${pool}=0`).join("");
    const env = { FRESHET_STORE: proxies.store, WORKER: who };
    entry.process = await startDaemon(this.project, flags + pools, { command, ready, env, isApart: true });
    this.processes.set(name, entry);
  }

  get attempts() {
    return attemptsIn(this.project.read("ledger"));
  }

  /** Waits for a condition, and fails as soon as a process ends that was not killed. */
  until(condition) {
    const check = () => {
      const dead = this.#ever.find(({ process }) => process && process.child.exitCode !== null);
      if (dead) throw new Error(`${dead.who} ended:\n${dead.process.stderr.slice(-2000)}`);
      if (this.watchFault) throw this.watchFault;
      return condition();
    };
    return vi.waitUntil(check, { timeout: 70_000, interval: 50 }).catch(async (error) => {
      throw new Error(`${error.message}\n${await this.predicament()}`, { cause: error });
    });
  }

  async predicament() {
    const open = this.started
      .filter(this.isOpen)
      .slice(0, 2)
      .map((run) => `status ${run.replace(".", " ")}`);
    const reports = await Promise.all(["workers", "queues", ...open].map((line) => this.project.freshet(line)));
    const problems = this.#ever.map(({ who, process }) => [
      who,
      ...(process?.stderr.match(/^.*"level":"(warn|error)","event":"(?!task_retry).*$/gm) ?? []).slice(-3),
    ]);
    const { streams, consumers } = this.cluster.servers[0].manager;
    const queue = await Promise.all([streams.info("freshet_offers"), consumers.list("freshet_offers").next()]).catch(
      () => [],
    );
    return [
      ...queue.flat().map(({ config, created, ts, ...state }) => JSON.stringify(state)),
      ...this.faults.map((fault) => JSON.stringify(fault)),
      ...reports.map(({ stdout, stderr }) => stdout + stderr),
      ...problems.flat(),
      ...this.cluster.servers.map(({ log }) =>
        log
          .match(/^.*\[(WRN|ERR)\].*$/gm)
          ?.slice(-8)
          .join("\n"),
      ),
    ].join("\n");
  }

  async schedulingDaemon() {
    const { leases, heartbeats } = this.app.records;
    return this.until(async () => {
      const heartbeat = await heartbeats.get(`pulses.${(await leases.get("daemon"))?.value.holder}`);
      return [...this.processes.values()].find(({ process }) => process.child.pid === heartbeat?.value.process.pid);
    });
  }

  async hasHeartbeat({ process }) {
    const heartbeats = await this.app.records.heartbeats.list({ pattern: keyPatterns.heartbeats });
    return heartbeats.some(({ value }) => value.process.pid === process.child.pid);
  }

  async begin(graph, partition) {
    expect((await start(this.app, graph, [partition])).outcome.kind).toBe("started");
    this.started.push(`${graph}.${partition}`);
  }

  isOpen = (run) => (this.records.get(`swale.runs.${run}`)?.state ?? "active") === "active";
  finished = () =>
    this.until(
      () =>
        ![...this.started, ...[...this.records.keys()].flatMap((key) => key.split("swale.runs.").slice(1))].some(
          this.isOpen,
        ),
    );

  /** Counts the messages per task in a fleet without faults. */
  async messagesForATask(partitions) {
    const [messages, attempts] = [this.messages, this.attempts.length];
    for (const partition of partitions) await this.begin("work", partition);
    await this.finished();
    return Math.round((this.messages - messages) / (this.attempts.length - attempts));
  }

  /** Keeps runs open, and writes to State, until `signal` aborts. */
  async keepBusy(signal) {
    const bucket = this.store.bucket("test_writes", "plain");
    for (let n = 0; !signal.aborted; n++) {
      for (const graph of ["work", "limited"]) {
        const open = this.started.filter((run) => run.startsWith(graph) && this.isOpen(run)).length;
        if (open < (graph === "work" ? 24 : 3)) await this.begin(graph, `p${n}`);
      }
      await bucket.put(`k${n}`, "1");
      this.acknowledged.push(`k${n}`);
      await sleep(250);
    }
  }

  async evidence() {
    const records = await this.app.records.raw.list({});
    return {
      ...{
        attempts: this.attempts,
        faults: this.faults,
        changes: this.changes,
        started: this.started,
        acknowledged: this.acknowledged,
      },
      records: new Map(records.map(({ key, value }) => [key, JSON.parse(value)])),
      stateKeys: new Set(await this.store.bucket("test_writes", "plain").keys()),
    };
  }
}
