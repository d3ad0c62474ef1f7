import { expect, test } from "vitest";
import { z } from "zod";
import { billing, watched } from "../../support/state.js";

export function modules(setUp) {
  const shopOf = (store, reads) => billing(store, { module: "shop", states: {}, reads });

  test("another module's state is empty until its owner writes, and can only be read", async () => {
    const { ours, store } = await setUp();
    const shop = await shopOf(store, ["billing.cursors"]);
    const cursors = shop.read("billing.cursors");
    expect([await cursors.get("a"), await cursors.keys()]).toEqual([undefined, []]);
    const watch = await watched(cursors);
    const revision = await ours.cursors.put("a", 1);
    await watch.receives("a=1");
    expect(watch.changes).toEqual([
      { state: "billing.cursors", key: "a", op: "put", value: 1, revision, current: false },
    ]);
    const writes = [cursors.put("a", 2), cursors.create("b", 2), cursors.delete("a"), cursors.modify("a", () => 2)];
    for (const { reason } of await Promise.allSettled(writes)) expect(reason.message).toContain("for reading only");
    expect([await cursors.get("a"), await cursors.keys()]).toEqual([{ key: "a", value: 1, revision }, ["a"]]);
    await expect(shop.read("billing.cursors", { schema: z.string() }).get("a")).rejects.toThrow("does not fit");
  });

  test("each node has a bucket of its own", async () => {
    const { ours, store } = await setUp();
    await ours.nodeState("load", "web-1").put("cpu", 1);
    await ours.nodeState("load", "web-2").put("cpu", 2);
    const named = await billing(store, {
      states: { load: { perNode: true, bucket: (node) => `hosts_${node.replaceAll(".", "-")}` } },
    });
    await named.nodeState("load", "db.local").put("cpu", 3);
    const buckets = ["billing.load_web-1", "billing.load_web-2", "hosts.db-local"];
    const shop = await shopOf(store, buckets);
    expect(await Promise.all(buckets.map(async (name) => (await shop.read(name).get("cpu")).value))).toEqual([1, 2, 3]);
  });

  test("the longest name works", async () => {
    const name = "s".repeat(252 - "billing_".length);
    const state = (await setUp({ states: { [name]: {} } })).ours.state(name);
    await state.put("a", 1);
    expect(await state.keys()).toEqual(["a"]);
  });

  test("a state that gains keyTtl keeps its keys", async () => {
    const { ours, store } = await setUp();
    await ours.cursors.put("old", 1);
    await ours.cursors.put("deleted", 1);
    const { cursors } = await billing(store, { states: { cursors: { keyTtl: true } } });
    await cursors.delete("deleted");
    const watch = await watched(cursors);
    await cursors.createTtl("new", 1, 1000);
    await watch.receives("new=gone");
    expect(await cursors.keys()).toEqual(["old"]);
  });
}
