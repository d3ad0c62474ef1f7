// Three servers that sync every write, whose links to each other pass through proxies.
import { jetstreamManager } from "@nats-io/jetstream";
import { onTestFinished } from "vitest";
import { freePorts } from "../../scripts/ports.mjs";
import { NatsServer, rawClient } from "../support/nats.js";
import { until } from "../support/project.js";
import { Proxies } from "../support/proxy.js";

export class Cluster {
  servers = [];
  #links = [];

  static async start() {
    const cluster = new Cluster();
    const ports = await freePorts(7);
    for (const from of [0, 1, 2]) {
      const routes = [];
      for (const to of [0, 1, 2].filter((other) => other !== from)) {
        const proxies = await Proxies.before(`nats://127.0.0.1:${ports[3 + to]}`);
        cluster.#links.push({ ends: [from, to], proxies });
        routes.push(proxies.store);
      }
      // Each tells the others of a port where nothing listens, so that no route goes around a proxy.
      const config = `cluster { name: c, listen: 127.0.0.1:${ports[3 + from]}, routes: ${JSON.stringify(routes)}, no_advertise: true, advertise: "127.0.0.1:${ports[6]}" }`;
      cluster.servers.push(new NatsServer(ports[from], config, "sync_interval: always"));
    }
    onTestFinished(() => Promise.all(cluster.servers.map((server) => server.remove())));
    await Promise.all(cluster.servers.map((server) => server.start()));
    await until(() => cluster.servers.some(({ log }) => /metadata leader/i.test(log)));
    cluster.store = `nats://${cluster.servers.map(({ address }) => address)}`;
    for (const server of cluster.servers) {
      const client = await rawClient(server.url, { maxReconnectAttempts: -1, reconnectTimeWait: 100 });
      server.manager = await jetstreamManager(client, { checkAPI: false, timeout: 1000 });
    }
    return cluster;
  }

  linksOf(server) {
    return this.#links.filter(({ ends }) => ends.includes(this.servers.indexOf(server))).map(({ proxies }) => proxies);
  }

  async #placement(stream, [{ manager }]) {
    return (await manager.streams.info(stream).catch(() => undefined))?.cluster ?? {};
  }

  /** Returns a stream's leader if it is one of these servers, as they see it. */
  async leaderOf(stream, among = this.servers) {
    const { leader } = await this.#placement(stream, among);
    return among.find(({ port }) => leader === `s${port}`);
  }

  /**
   * Tells whether every stream and every pool's consumer has all its replicas. A second fault before that would be two
   * at once.
   */
  async isWhole() {
    const { streams, consumers } = this.servers[0].manager;
    const look = async () => {
      const [names, pools] = await Promise.all([streams.names().next(), consumers.list("freshet_offers").next()]);
      return [...pools, ...(await Promise.all(names.map((name) => streams.info(name))))];
    };
    const isCurrent = ({ current, active }) => current && active > 0 && active < 1.5e9;
    return (await look().catch(() => [{}])).every(({ cluster }) => cluster?.replicas?.every(isCurrent));
  }
}
