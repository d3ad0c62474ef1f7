import fc from "fast-check";
import { expect, test } from "vitest";
import { ChangedError } from "../../../src/state/index.js";
import { until } from "../../support/project.js";
import { inOrder, valuesAfter, watched } from "../../support/state.js";

const hour = 3_600_000;
const always = () => true;
const isFree = (entry) => !entry;
const isAt = (entry, revision) => entry?.revision === revision;

/** Each method's call, and the condition under which a plain map would allow it. */
const methods = {
  put: [(state, key, value) => state.put(key, value), always],
  renewTtl: [(state, key, value) => state.renewTtl(key, value, hour), always],
  modify: [async (state, key, value) => (await state.modify(key, () => value)).revision, always],
  create: [(state, key, value) => state.create(key, value), isFree],
  createTtl: [(state, key, value) => state.createTtl(key, value, hour), isFree],
  update: [(state, key, value, revision) => state.update(key, value, revision), isAt],
  updateTtl: [(state, key, value, revision) => state.update(key, value, revision, { ttlMs: hour }), isAt],
  delete: [(state, key) => state.delete(key), always],
  deleteAt: [(state, key, _, revision) => state.delete(key, { revision }), isAt],
};

const matches = { "**": /./, "*": /^\w$/, "a.*": /^a\.\w$/, "*.b.**": /^\w\.b\./ };

const step = fc.record({
  method: fc.constantFrom(...Object.keys(methods), "get", "keys"),
  key: fc.constantFrom("a", "b", "a.b", "a.b.c"),
  value: fc.jsonValue({ maxDepth: 2 }).map((value) => JSON.parse(JSON.stringify(value))),
  pattern: fc.constantFrom(...Object.keys(matches)),
  /** Which of the key's revisions to expect, counted from its latest. */
  age: fc.constantFrom(0, 0, 1, 2),
  connection: fc.nat(1),
});

export function model(setUp) {
  test("random calls on two connections agree with a plain map, and so does a watcher", async () => {
    const { ours, theirs } = await setUp();
    let runs = 0;
    const agrees = async (steps) => {
      const prefix = `run${runs++}.`;
      const map = new Map();
      const revisions = new Map();
      let latest = 0;
      const watch = await watched(theirs.locks, `${prefix}**`);
      for (const { method, key: name, value, pattern, age, connection } of steps) {
        const [state, key] = [[ours, theirs][connection].locks, prefix + name];
        if (method === "get") expect(await state.get(key)).toEqual(map.get(key));
        if (method === "keys") {
          const listed = [...map.keys()].filter((each) => matches[pattern].test(each.slice(prefix.length)));
          expect(await state.keys(prefix + pattern)).toEqual(listed.sort());
        }
        if (!methods[method]) continue;
        const [call, isAllowed] = methods[method];
        const expected = revisions.get(key)?.[age] ?? 1e9;
        const revision = await call(state, key, value, expected).catch((error) => error);
        if (!isAllowed(map.get(key), expected)) expect(revision).toBeInstanceOf(ChangedError);
        else if (method.startsWith("delete")) expect([revision, map.delete(key)][0]).toBeUndefined();
        else {
          expect(revision).toBeGreaterThan(latest);
          latest = revision;
          map.set(key, { key, value, revision });
          revisions.set(key, [revision, ...(revisions.get(key) ?? [])]);
        }
      }
      await ours.locks.put(`${prefix}end`, 0);
      await until(() => watch.changes.at(-1)?.key === `${prefix}end`);
      watch.stop();
      expect(valuesAfter(watch.changes.slice(0, -1))).toEqual(
        Object.fromEntries([...map].map(([key, { value }]) => [key, value])),
      );
      expect(inOrder(watch.changes)).toBe(true);
    };
    await fc.assert(fc.asyncProperty(fc.array(step, { minLength: 10, maxLength: 40 }), agrees), {
      seed: 4,
      numRuns: 50,
    });
  });
}
