import { expect, test } from "vitest";
import { loadInputs, OutputCache } from "../../src/storage/records/blob-values.js";
import { evictWhenIdle, LruCache } from "../../src/util/collections/lru-cache.js";

test("a value is evicted when others need its room, or once nothing has used it for long", () => {
  const recent = new LruCache(10, evictWhenIdle);
  for (const name of ["crowded", "idle", "busy"]) recent.setWithoutTrim(name, name, 4);
  expect(recent.trim()).toEqual(["crowded"]);
  const dropped = Array.from({ length: 2000 }, () => {
    recent.setWithoutTrim("busy", "busy", 4);
    return recent.trim();
  });
  expect([dropped.slice(0, 500).flat(), dropped.flat(), recent.get("busy")]).toEqual([[], ["idle"], "busy"]);
});

test("a worker lets a large output go, though no other takes its place", async () => {
  let reads = 0;
  const graph = { byId: new Map(), sources: [] };
  const outputs = new OutputCache({ get: async () => Buffer.from(String(++reads)) });
  const large = async () =>
    (await loadInputs(outputs, graph, [{ node: "a", output_blob: { name: "a", bytes: 1 } }])).json;
  expect([await large(), await large()]).toEqual(['{"a":1}', '{"a":1}']);
  for (let task = 0; task < 2000; task++) await loadInputs(outputs, graph, []);
  expect(await large()).toBe('{"a":2}');
});

test("setting a value evicts the oldest", () => {
  const cache = new LruCache(2);
  for (const name of ["a", "b", "c"]) cache.set(name, name);
  expect(["a", "b", "c"].map((name) => cache.get(name))).toEqual([undefined, "b", "c"]);
});
