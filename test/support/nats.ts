// Real nats-server processes on loopback.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { findNatsServer } from "../../scripts/nats-server.mjs";
import { freePorts } from "../../scripts/ports.mjs";
import { until } from "./project.js";
import { freePort } from "./servers.js";

const program = findNatsServer();
/** Under CI a missing server is a failure. */
export const hasNats = Boolean(program || process.env.CI);

/** One nats-server process, which a test can stop and restart. */
export class NatsServer {
  dir = mkdtempSync(join(tmpdir(), "freshet-nats-"));
  log = "";

  /** `config` is added to that of a server with JetStream. */
  constructor(port, config = "", jetstream = "") {
    this.port = port;
    this.address = `127.0.0.1:${port}`;
    this.url = `nats://${this.address}`;
    const storage = jetstream === false ? "" : `jetstream { store_dir: "${this.dir}", ${jetstream} }`;
    writeFileSync(join(this.dir, "conf"), `listen: ${this.address}\nserver_name: s${port}\n${storage}\n${config}\n`);
  }

  async start() {
    const child = spawn(program ?? "nats-server", ["-c", join(this.dir, "conf")], {
      stdio: ["ignore", "ignore", "pipe"],
    });
    this.child = child;
    this.log = "";
    child.stderr.on("data", (text) => {
      this.log += text;
    });
    await once(child, "spawn");
    await until(() => this.log.includes("Server is ready") || child.exitCode !== null);
    if (child.exitCode !== null) throw new Error(`nats-server did not start:\n${this.log}`);
    return this;
  }

  async kill(signal = "SIGKILL") {
    const { child } = this;
    if (child?.kill(signal)) await once(child, "exit");
  }

  async restart(signal) {
    await this.kill(signal);
    await this.start();
  }

  async remove() {
    await this.kill();
    rmSync(this.dir, { recursive: true, force: true });
  }
}

/** Starts a server for one test. */
export async function natsServer(config, jetstream) {
  const server = new NatsServer(await freePort(), config, jetstream);
  onTestFinished(() => server.remove());
  return server.start();
}

/** Connects the official client, to see a store as other programs do. */
export async function rawClient(store, options) {
  const { username: user, password: pass } = new URL(store.split(",")[0]);
  const servers = store.replace(/^nats:\/\/(.*@)?/, "").split(",");
  const client = await connect({ servers, ...(user && { user, pass }), ...options });
  onTestFinished(() => client.close());
  return client;
}

const accounts = 150;

/** One server or a cluster. Each store on it is an account of its own. */
class Deployment {
  servers = [];
  #used = 0;

  async start(size, jetstream = "jetstream: enabled") {
    const ports = await freePorts(size * 2);
    const users = Array.from(
      { length: accounts },
      (_, i) => `a${i} { ${jetstream}, users: [{ user: u${i}, password: pw }] }`,
    );
    const routes = ports.slice(size).map((port) => `"nats://127.0.0.1:${port}"`);
    // Unadvertised, so that a client stays behind the proxies that it was given.
    const cluster = (i) =>
      `cluster { name: c, listen: 127.0.0.1:${ports[size + i]}, routes: [${routes}], no_advertise: true }`;
    this.servers = ports
      .slice(0, size)
      .map((port, i) => new NatsServer(port, `accounts {\n${users.join("\n")}\n}\n${size > 1 ? cluster(i) : ""}`));
    await Promise.all(this.servers.map((server) => server.start()));
    await until(() => size === 1 || this.servers.some(({ log }) => /metadata leader/i.test(log)));
    return this;
  }

  newStore() {
    return `nats://u${this.#used++}:pw@${this.servers.map(({ address }) => address)}`;
  }

  async streamInfo(store, stream) {
    const manager = await jetstreamManager(await rawClient(store), { checkAPI: false, timeout: 1000 });
    return manager.streams.info(stream).catch(() => undefined);
  }

  /** Returns the server that leads a bucket, once every replica is up to date. */
  async leaderOf(store, bucket) {
    if (this.servers.length === 1) return this.servers[0];
    return until(async () => {
      const { leader, replicas } = (await this.streamInfo(store, `KV_${bucket}`))?.cluster ?? {};
      return replicas?.every(({ current }) => current) && this.servers.find(({ port }) => leader === `s${port}`);
    });
  }

  remove() {
    return Promise.all(this.servers.map((server) => server.remove()));
  }
}

/** Starts a server or a cluster for all the tests of a file or a suite. */
export function sharedDeployment(size) {
  const deployment = new Deployment();
  beforeAll(() => deployment.start(size), 60_000);
  afterAll(() => deployment.remove());
  return deployment;
}

/** Starts a server or a cluster for one test. `jetstream` is the setting of each account. */
export function ownDeployment(size, jetstream) {
  const deployment = new Deployment();
  onTestFinished(() => deployment.remove());
  return deployment.start(size, jetstream);
}
