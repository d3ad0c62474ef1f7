// TCP proxies between clients and the test's own servers, which can cut the link or lose what crosses it.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { onTestFinished } from "vitest";
import { openStore } from "../../src/storage/location.js";
import { natsAddress } from "../../src/storage/nats-address.js";

/** One proxy for each of a store's servers. */
export class Proxies {
  isOpen = true;
  refusals = 0;
  /** Each of these filters returns what to pass on of a chunk, as latin1 text. */
  toServer = (text) => text;
  toClient = (text) => text;
  #sockets = new Set();

  /** Puts proxies in front of a store's servers. The result's `store` is the address that goes through them. */
  static async before(store) {
    const proxies = new Proxies();
    proxies.store = store;
    for (const [address, port] of store.matchAll(/127\.0\.0\.1:(\d+)/g)) {
      proxies.store = proxies.store.replace(address, `127.0.0.1:${await proxies.#listen(Number(port))}`);
    }
    return proxies;
  }

  cut() {
    this.isOpen = false;
    for (const socket of this.#sockets) socket.destroy();
  }

  restore() {
    this.isOpen = true;
    this.toServer = this.toClient = (text) => text;
  }

  /** Resolves once the server has acknowledged the next write. The client never gets the answer, and is cut off. */
  loseAnswer() {
    return this.#cutAt("toClient", /"seq":/);
  }

  /** Resolves once a client has sent a write. The server never gets it, and the client is cut off. */
  loseWrite() {
    return this.#cutAt("toServer", /HPUB \$KV\./);
  }

  #cutAt(direction, shape) {
    return new Promise((resolve) => {
      this[direction] = (text) => {
        if (!shape.test(text) || /"message":/.test(text)) return text;
        this.cut();
        resolve();
        return "";
      };
    });
  }

  async #listen(port) {
    const server = createServer({ noDelay: true }, (client) => {
      if (!this.isOpen) {
        this.refusals++;
        client.destroy();
        return;
      }
      const upstream = connect({ port, host: "127.0.0.1", noDelay: true });
      for (const [from, to, direction] of [
        [client, upstream, "toServer"],
        [upstream, client, "toClient"],
      ]) {
        this.#sockets.add(from);
        from.on("data", (bytes) => to.write(this[direction](bytes.toString("latin1")), "latin1"));
        from.on("error", () => {}).on("close", () => this.#sockets.delete(from) && to.destroy());
      }
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => {
      this.cut();
      server.close();
    });
    return server.address().port;
  }
}

export async function storeBehindProxies(address, options = {}) {
  const proxies = await Proxies.before(address);
  const store = await openStore(natsAddress(proxies.store, {}), { create: true, ...options });
  onTestFinished(() => store.close());
  return { store, proxies };
}
