import { expect, test } from "vitest";
import { z } from "zod";
import { ChangedError, StateError } from "../../../src/state/index.js";
import { billing, failure, times, watched } from "../../support/state.js";

export function calls(setUp) {
  test("a value comes back to every connection, with its revision", async () => {
    const { ours, theirs } = await setUp();
    expect([await ours.cursors.get("a"), await ours.cursors.keys()]).toEqual([undefined, []]);
    const value = { text: 'é\u{1f30a}"\n\ud800', list: [null, 1.5, true], nanos: 1_766_670_215_123_456_789n };
    const revision = await ours.cursors.put("a", value);
    expect(await theirs.cursors.get("a")).toEqual({ key: "a", value, revision });
    await ours.cursors.put("null", null);
    expect((await theirs.cursors.get("null")).value).toBeNull();
  });

  test("a conflict names the module, the state, the bucket and the key", async () => {
    const { ours, theirs } = await setUp();
    const first = await ours.cursors.create("a", 1);
    const second = await theirs.cursors.update("a", 2, first);
    const error = await failure(ours.cursors.update("a", 3, first));
    expect(error).toBeInstanceOf(ChangedError);
    expect(error).toMatchObject({ module: "billing", state: "cursors", bucket: "billing_cursors", key: "a" });
    expect(error.message).toBe(
      `billing.cursors (bucket billing_cursors), key "a": it is no longer at revision ${first}; read it again`,
    );
    await expect(ours.cursors.create("a", 3)).rejects.toThrow(ChangedError);
    await expect(ours.cursors.delete("a", { revision: first })).rejects.toThrow(ChangedError);
    expect(await ours.cursors.get("a")).toEqual({ key: "a", value: 2, revision: second });
  });

  test("a key is at the revision of its delete, and deleting it again notifies nobody", async () => {
    const { ours } = await setUp();
    await ours.cursors.put("a", 1);
    const watch = await watched(ours.cursors);
    await ours.cursors.delete("a");
    await watch.receives("a=gone");
    await Promise.all([ours.cursors.delete("a"), ours.cursors.delete("never")]);
    await ours.cursors.update("a", 2, watch.changes[1].revision);
    await watch.receives("a=2");
    expect(watch.seen()).toEqual(["a=1", "a=gone", "a=2"]);
  });

  test("calls that are not awaited apply in their order", async () => {
    const { cursors } = (await setUp()).ours;
    await Promise.all([cursors.put("a", 1), cursors.put("a", 2), cursors.put("b", 1)]);
    await Promise.all([cursors.delete("b"), cursors.create("b", 2), cursors.put("b", 3)]);
    await times(50, (i) => Promise.all([cursors.put(`c${i}`, 1), cursors.delete(`c${i}`)]));
    expect([(await cursors.get("a")).value, (await cursors.get("b")).value, await cursors.keys()]).toEqual([
      2,
      3,
      ["a", "b"],
    ]);
  });

  test("thousands of calls at once all succeed", async () => {
    const { ours, theirs } = await setUp();
    const revisions = await times(12_000, (i) => ours.cursors.put(`k${i}`, i));
    expect(new Set(revisions).size).toBe(12_000);
    expect(await theirs.cursors.keys()).toHaveLength(12_000);
    expect((await times(12_000, (i) => theirs.cursors.get(`k${i}`))).map(({ revision }) => revision)).toEqual(
      revisions,
    );
  });

  test("keys lists each key once while they are being overwritten", async () => {
    const { ours, theirs } = await setUp();
    const keys = Array.from({ length: 300 }, (_, i) => `k${i}`).sort();
    await Promise.all(keys.map((key) => ours.cursors.put(key, 0)));
    let isOver = false;
    const writing = times(8, async (lane) => {
      for (let i = lane; !isOver; i += 8) await theirs.cursors.put(keys[(i * 7) % 300], i);
    });
    const listings = [];
    while (listings.length < 30) {
      listings.push(await ours.cursors.keys());
      await new Promise(setImmediate);
    }
    isOver = true;
    await writing;
    for (const listing of listings) expect(listing).toEqual(keys);
  });

  test("the largest key and value are accepted, and the next size is refused with both sizes", async () => {
    const { cursors } = (await setUp()).ours;
    const [key, value] = ["k".repeat(1024), "x".repeat(1_044_478)];
    await cursors.create(key, value);
    expect((await cursors.get(key)).value).toBe(value);
    expect((await watched(cursors, key)).changes[0].value).toBe(value);
    await expect(cursors.put("a", `${value}x`)).rejects.toThrow("1044481 bytes, past the limit of 1044480 bytes");
    for (const bad of [`${key}k`, "", "a..b", "a b", "a.*", "a.>", "é", "a\r\nb", 5, undefined]) {
      await expect(cursors.put(bad, 1), String(bad)).rejects.toThrow(StateError);
    }
    for (const bad of ["a.>", "**.a", "a*"]) await expect(cursors.keys(bad)).rejects.toThrow("not a pattern");
  });

  test("modify loses no increment, and writes nothing for undefined", async () => {
    const { ours, theirs } = await setUp();
    const counts = await times(60, (i) => [ours, theirs][i % 2].cursors.modify("n", async (n = 0) => n + 1));
    expect(counts.map(({ value }) => value).sort((a, b) => a - b)).toEqual(Array.from({ length: 60 }, (_, i) => i + 1));
    const entry = await ours.cursors.get("n");
    expect(await ours.cursors.modify("n", () => undefined)).toEqual(entry);
    await expect(ours.cursors.modify("n", () => Promise.reject(new RangeError("mine")))).rejects.toThrow(RangeError);
    expect(await ours.cursors.get("n")).toEqual(entry);
  });

  test("a modify that waits does not hold up the others, even one inside it", async () => {
    const { cursors } = (await setUp()).ours;
    const outer = await cursors.modify("n", async (n) => (n ?? (await cursors.modify("n", () => 10)).value) + 1);
    expect(outer.value).toBe(11);
  });

  test("a schema checks what is written and read, and fills in its defaults", async () => {
    const { ours, store } = await setUp();
    const schema = z.object({ offset: z.number(), tags: z.array(z.string()).default([]) });
    const { cursors } = await billing(store, { states: { cursors: { schema } } });
    await cursors.put("a", { offset: 1 });
    expect((await cursors.get("a")).value).toEqual({ offset: 1, tags: [] });
    await expect(cursors.put("a", { offset: 1, tags: [2] })).rejects.toThrow(
      /"a": the value does not fit the schema: value\.tags\[0\]/,
    );
    await ours.cursors.put("b", "written without the schema");
    await expect(cursors.get("b")).rejects.toThrow('key "b": its stored value does not fit');
    await expect(watched(cursors)).rejects.toThrow('key "b": its stored value does not fit');
  });

  test("closing finishes the writes in flight, and later calls fail", async () => {
    const { ours, theirs } = await setUp();
    await ours.cursors.put("b", 1);
    const unsent = failure(ours.cursors.modify("b", (n) => n + 1));
    const [revision] = await Promise.all([ours.cursors.create("a", 1), ours.close(), ours.close()]);
    expect([(await unsent).name, (await theirs.cursors.get("b")).value]).toEqual(["StateError", 1]);
    expect((await theirs.cursors.get("a")).revision).toBe(revision);
    await expect(ours.cursors.get("a")).rejects.toThrow('key "a": the connection was closed');
    await expect(watched(ours.cursors)).rejects.toThrow("closed");
  });
}
