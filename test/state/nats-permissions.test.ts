// @module-tag servers
import { Kvm } from "@nats-io/kv";
import { describe, expect, test } from "vitest";
import { PermissionError } from "../../src/state/index.js";
import { hasNats, natsServer, rawClient } from "../support/nats.js";
import { Project, until } from "../support/project.js";
import { freePort } from "../support/servers.js";
import { billing, failure, times, watched } from "../support/state.js";

const grants = async (line) => (await new Project().freshet(`state grants ${line}`)).stdout;
const allowing = (...subjects) => `permissions: ${JSON.stringify({ publish: subjects, subscribe: ["_INBOX.>"] })}`;
const users = (permissions) =>
  `authorization { users: [{ user: admin, password: pw }, { user: bill, password: pw\n${permissions} }] }`;

async function serverWith(permissions, jetstream) {
  const server = await natsServer(users(permissions), jetstream);
  const [admin, bill] = ["admin", "bill"].map((user) => `nats://${user}:pw@${server.address}`);
  const shop = await billing(admin, { module: "shop", states: { orders: {}, secrets: {} } });
  await Promise.all(["orders", "secrets"].map((name) => shop.state(name).put("a", 1)));
  return { server, admin, bill };
}

async function useEveryCall({ cursors, locks, read }) {
  const watch = await watched(cursors);
  await cursors.update("a", 2, await cursors.create("a", 1));
  await cursors.delete("a");
  await cursors.modify("a", () => 3);
  await watch.receives("a=3");
  watch.stop();
  await locks.createTtl("b", 1, 60_000);
  await times(2, () => locks.lock("job", { ttlMs: 5000 }, () => {}));
  const orders = read("shop.orders");
  expect([await locks.keys(), await orders.keys(), (await watched(orders)).seen()]).toEqual([["b"], ["a"], ["a=1"]]);
}

const reads = ["shop.orders", "shop.secrets"];

describe.runIf(hasNats)("the printed grants", () => {
  test.each([undefined, "hub"])(
    "allow every call on the module's states, and nothing else (domain: %s)",
    async (domain) => {
      const permissions = await grants("billing.cursors billing.locks --reads shop.orders");
      const { server, bill } = await serverWith(permissions, domain && `domain: ${domain}`);
      const conn = await billing(bill, { reads, nats: { domain } });
      await useEveryCall(conn);
      expect(server.log).not.toContain("Violation");

      const secrets = conn.read("shop.secrets");
      const orders = (await billing(bill, { module: "shop", states: { orders: {} }, nats: { domain } })).state(
        "orders",
      );
      const bystanders = times(200, (i) => conn.cursors.put(`k${i}`, i));
      const calls = [secrets.get("a"), secrets.keys(), watched(secrets), orders.put("a", 2), orders.delete("a")];
      const errors = await Promise.all([...calls, conn.nodeState("load", "n").put("a", 1)].map(failure));
      expect(
        errors.map((error) => [
          error instanceof PermissionError,
          error.bucket,
          error.subject.replace(/\.freshet-.*/, ""),
        ]),
      ).toEqual([
        [true, "shop_secrets", "$JS.API.STREAM.MSG.GET.KV_shop_secrets"],
        [true, "shop_secrets", "$JS.API.CONSUMER.CREATE.KV_shop_secrets"],
        [true, "shop_secrets", "$JS.API.CONSUMER.CREATE.KV_shop_secrets"],
        [true, "shop_orders", "$KV.shop_orders.a"],
        [true, "shop_orders", "$KV.shop_orders.a"],
        [true, "billing_load_n", "$KV.billing_load_n.a"],
      ]);
      expect(errors[3].message).toContain(
        '(bucket shop_orders), key "a": the NATS user may not publish to $KV.shop_orders.a',
      );
      expect(new Set(await bystanders).size).toBe(200);
    },
  );

  test("with --no-create work once someone else has declared the states", async () => {
    const permissions = await grants(
      "billing.cursors billing.locks --reads shop.orders --no-create --inbox-prefix _BILL",
    );
    const { admin, bill } = await serverWith(permissions);
    const conn = await billing(bill, { reads, nats: { inboxPrefix: "_BILL" } });
    expect((await failure(conn.cursors.put("a", 1))).subject).toBe("$JS.API.STREAM.CREATE.KV_billing_cursors");
    const declare = (line) => new Project().freshet(`state declare ${line} --store ${admin}`);
    await Promise.all([declare("billing.cursors"), declare("billing.locks")]);
    await expect(conn.locks.createTtl("a", 1, 1000)).rejects.toThrow("freshet state declare");
    await declare("billing.locks --key-ttl");
    await useEveryCall(conn);
    await expect((await billing(bill)).cursors.put("unheard", 1)).rejects.toThrow("may not subscribe to _INBOX.");
    expect(await conn.cursors.get("unheard")).toBeUndefined();
  });

  test("with --domain reach that domain through a leaf node", async () => {
    const leafPort = await freePort();
    const hub = await natsServer(`leafnodes { listen: 127.0.0.1:${leafPort} }`, "domain: hub");
    await (await billing(hub.url, { module: "shop", states: { orders: {} } })).state("orders").put("a", 1);
    const permissions = await grants("billing.cursors billing.locks --reads shop.orders --domain hub");
    const leaf = await natsServer(
      `leafnodes { remotes: [{ url: "nats://127.0.0.1:${leafPort}" }] }\n${users(permissions)}`,
      "domain: edge",
    );
    await until(() => /JetStream using domains/.test(leaf.log));
    const conn = await billing(`nats://bill:pw@${leaf.address}`, { reads, nats: { domain: "hub" } });
    await useEveryCall(conn);
    await expect(conn.read("shop.secrets").get("a")).rejects.toThrow(PermissionError);
  });
});

describe.runIf(hasNats)("on a bucket that someone else created, a call needs only its own grants", () => {
  async function only(...subjects) {
    const { admin, bill } = await serverWith(allowing(...subjects));
    const theirs = await new Kvm(await rawClient(admin)).create("billing_locks", { markerTTL: 60_000 });
    await theirs.put("a", "1");
    return { theirs, locks: (await billing(bill)).locks };
  }
  const consuming = ["$JS.API.CONSUMER.CREATE.KV_billing_locks.>", "$JS.API.CONSUMER.MSG.NEXT.KV_billing_locks.*"];

  test("get", async () => {
    const { locks } = await only("$JS.API.STREAM.MSG.GET.KV_billing_locks");
    expect((await locks.get("a")).value).toBe(1);
    await expect(locks.put("a", 2)).rejects.toThrow(PermissionError);
  });

  test("writes", async () => {
    const { locks, theirs } = await only("$KV.billing_locks.>");
    await locks.update("a", 3, await locks.put("a", 2));
    await locks.renewTtl("b", 1, 60_000);
    await locks.delete("b");
    expect([(await theirs.get("a")).json(), (await theirs.get("b")).operation]).toEqual([3, "PURGE"]);
    await expect(locks.get("a")).rejects.toThrow(PermissionError);
  });

  test("keys and watch", async () => {
    const { locks, theirs } = await only(...consuming);
    const watch = await watched(locks);
    await theirs.put("b", "2");
    await watch.receives("b=2");
    expect(await locks.keys()).toEqual(["a", "b"]);
  });

  test("a watch that may not pull fails, and is not left silent", async () => {
    const { locks } = await only(consuming[0]);
    await expect(watched(locks)).rejects.toThrow("may not publish to $JS.API.CONSUMER.MSG.NEXT.KV_billing_locks.");
  });
});
