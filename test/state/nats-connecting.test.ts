// @module-tag servers
import { Kvm } from "@nats-io/kv";
import { nkeys } from "@nats-io/transport-node";
import { describe, expect, test } from "vitest";
import { certificate, operatorMode, seedOf } from "../support/credentials.js";
import { hasNats, natsServer, rawClient } from "../support/nats.js";
import { Project, until } from "../support/project.js";
import { Proxies } from "../support/proxy.js";
import { saved } from "../support/saved.js";
import { freePort } from "../support/servers.js";
import { billing, failure, watched } from "../support/state.js";

async function works(store, nats) {
  const { locks } = await billing(store, { nats });
  const watch = await watched(locks);
  const revision = await locks.renewTtl("a", 1, 60_000);
  await until(() => watch.changes.at(-1)?.revision === revision);
  expect(await locks.get("a")).toEqual({ key: "a", value: 1, revision });
}

const refusal = async (store, nats) => (await failure(billing(store, { nats }))).message;

describe.runIf(hasNats)("credentials", () => {
  test("a user and password, as options or in the address, never in a message", async () => {
    const { url, address } = await natsServer('authorization { user: "bill", password: "p@ss,w/rd" }');
    await works(url, { user: "bill", pass: "p@ss,w/rd" });
    await works(`nats://bill:${encodeURIComponent("p@ss,w/rd")}@${address}`);
    expect(await refusal(`nats://bill:hunter2@${address}`)).toBe(
      `cannot connect to ${url}: it refused the credentials (Authorization Violation); give those of one of its users`,
    );
    expect(await refusal(url)).toContain("refused the credentials");
    expect(await refusal(`nats://bill:hun/ter2@${address}`)).not.toMatch(/hun|ter2/);
  });

  test("a token", async () => {
    const { url, address } = await natsServer('authorization { token: "s3cret" }');
    await works(url, { token: "s3cret" });
    await works(`nats://s3cret@${address}`);
  });

  test("an NKey", async () => {
    const user = nkeys.createUser();
    const { url } = await natsServer(`authorization { users: [{ nkey: ${user.getPublicKey()} }] }`);
    await works(url, { nkey: `${seedOf(user)}\n` });
    expect(await refusal(url, { nkey: user.getPublicKey() })).toContain("starts with SU");
  });

  test("a credentials file, however it was saved", async () => {
    const { config, creds } = operatorMode();
    const { url } = await natsServer(config);
    const project = new Project();
    project.write("windows.creds", `\ufeff${creds.trim().replaceAll("\n", "\r\n")}`);
    project.write("wide.creds", saved.asUtf16(creds));
    project.write("unmarked.creds", saved.withoutMark(creds));
    expect(await refusal(url, { credsFile: project.path("unmarked.creds") })).toContain("without a byte order mark");
    await works(url, { creds });
    await works(url, { credsFile: project.path("wide.creds") });
    await works(url, { credsFile: project.path("windows.creds") });
    expect(await refusal(url, { credsFile: project.path("none") })).toContain(
      `credentials file ${project.path("none")} (ENOENT)`,
    );
    expect(await refusal(url, { creds: "a password" })).toContain("does not hold a user's JWT and seed");
  });

  test.each([false, true])("TLS with a client's certificate, handshake first: %s", async (handshakeFirst) => {
    const { certFile, keyFile } = certificate();
    const files = `cert_file: "${certFile}", key_file: "${keyFile}", ca_file: "${certFile}"`;
    const { address } = await natsServer(`tls { ${files}, verify: true, handshake_first: ${handshakeFirst} }`);
    await works(`tls://${address}`, { tls: { caFile: certFile, certFile, keyFile, handshakeFirst } });
    expect(await refusal(`tls://${address}`, { tls: { certFile, keyFile, handshakeFirst } })).toContain(
      "TLS failed (self-signed",
    );
  });

  test("tls:// never falls back to plain text", async () => {
    expect(await refusal(`tls://${(await natsServer()).address}`)).toContain("TLS failed");
  });
});

describe.runIf(hasNats)("servers", () => {
  test("of several, one that is down is passed over; with none up it says so", async () => {
    const down = `127.0.0.1:${await freePort()}`;
    await works(`nats://${down}, ${(await natsServer()).url}`);
    expect(await refusal(`nats://${down}`)).toContain(`cannot connect to nats://${down}: connection refused`);
  });

  test("a domain is reached from its own server and through a leaf node, and a wrong one is named", async () => {
    const leafPort = await freePort();
    const hub = await natsServer(`leafnodes { listen: 127.0.0.1:${leafPort} }`, "domain: hub");
    const leaf = await natsServer(`leafnodes { remotes: [{ url: "nats://127.0.0.1:${leafPort}" }] }`, "domain: edge");
    await until(() => /JetStream using domains/.test(leaf.log));
    await works(leaf.url, { domain: "hub" });
    expect(await (await billing(hub.url, { nats: { domain: "hub" } })).locks.keys()).toEqual(["a"]);
    expect(await (await billing(leaf.url)).locks.keys()).toEqual([]);
    const lost = await billing(hub.url, { nats: { domain: "hob" } });
    await expect(lost.cursors.put("a", 1)).rejects.toThrow("no JetStream answers in the domain hob");
  });

  test("a server without JetStream says how to turn it on", async () => {
    const { cursors } = await billing((await natsServer("", false)).url);
    await expect(cursors.put("a", 1)).rejects.toThrow("start nats-server with -js");
  });

  test("a server too old for expiry names the version needed, and serves the rest", async () => {
    const proxies = await Proxies.before((await natsServer()).url);
    proxies.toClient = (text) => text.replace(/^(INFO .*?"version":")[^"]+/gm, "$12.10.24");
    const { cursors, locks } = await billing(proxies.store);
    await expect(locks.createTtl("a", 1, 1000)).rejects.toThrow(
      /need nats-server 2\.11 or later, and .* runs 2\.10\.24/,
    );
    expect(await cursors.create("a", 1)).toBe(1);
  });

  test("more replicas than there are servers, a small payload and a full bucket are refused with a clear message", async () => {
    const { url } = await natsServer("max_payload: 10000");
    const replicated = await billing(url, { nats: { replicas: 3 } });
    await expect(replicated.cursors.put("a", 1)).rejects.toThrow("the number of replicas suits the cluster");
    await new Kvm(await rawClient(url)).create("billing_cursors", { maxValueSize: 1000, max_bytes: 2000 });
    const { cursors } = await billing(url);
    await expect(cursors.put("a", "x".repeat(20_000))).rejects.toThrow(
      "20002 bytes, past this server's limit of 9744 bytes",
    );
    await expect(cursors.put("a", "x".repeat(2000))).rejects.toThrow(/2002 bytes, .* bucket's limit of 1000 bytes/);
    await Promise.all(["a", "b"].map((key) => cursors.put(key, "x".repeat(800))));
    await expect(cursors.put("c", "x".repeat(800))).rejects.toThrow("maximum bytes exceeded");
  });

  test("a time to live past the bucket's max_age is refused", async () => {
    const { url } = await natsServer();
    await new Kvm(await rawClient(url)).create("billing_locks", { ttl: 5000, markerTTL: 5000 });
    const { locks } = await billing(url);
    await expect(locks.lock("a", { ttlMs: 20_000 }, () => {})).rejects.toThrow("removes every key after 5000 ms");
    expect(await locks.createTtl("a", 1, 5000)).toBe(1);
  });

  test("a bucket with history shows only each key's latest, and takes no time to live", async () => {
    const { url } = await natsServer();
    const theirs = await new Kvm(await rawClient(url)).create("billing_locks", { history: 5 });
    for (const [key, value] of ["a1", "b1", "a2"]) await theirs.put(key, value);
    await theirs.delete("b");
    const { locks } = await billing(url);
    expect([await locks.keys(), (await watched(locks)).seen()]).toEqual([["a"], ["a=2"]]);
    await expect(locks.createTtl("c", 1, 1000)).rejects.toThrow("keeps 5 values for each key");
    await theirs.put("raw", "not JSON");
    await expect(locks.get("raw")).rejects.toThrow('key "raw": its stored value is not JSON');
    await locks.delete("raw");
    expect((await theirs.get("raw")).operation).toBe("DEL");
  });
});
