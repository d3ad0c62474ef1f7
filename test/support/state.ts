// Helpers for tests of freshet/state.
import { onTestFinished } from "vitest";
import { connect } from "../../src/state/index.js";
import { until } from "./project.js";

const states = { cursors: {}, locks: { keyTtl: true }, load: { perNode: true } };

/** Connects as the module `billing`, until the test ends. */
export async function billing(store, options) {
  const conn = await connect({ store, module: "billing", states, ...options });
  onTestFinished(() => conn.close());
  return Object.assign(conn, { cursors: conn.state("cursors"), locks: conn.state("locks") });
}

/** Starts a watch that records the changes that it receives. */
export async function watched(state, pattern = "", handle = () => {}) {
  const changes = [];
  const { stop, done } = await state.watch(pattern, async (change) => {
    await handle(change);
    changes.push(change);
  });
  const seen = () => changes.map(({ key, op, value }) => `${key}=${op === "put" ? value : "gone"}`);
  return { stop, done, changes, seen, receives: (word) => until(() => seen().includes(word)) };
}

/** Returns the values that a watcher would hold after applying these changes. */
export function valuesAfter(changes) {
  const picture = {};
  for (const { key, op, value } of changes) {
    if (op === "put") picture[key] = value;
    else delete picture[key];
  }
  return picture;
}

export const rises = (numbers) => numbers.every((number, i) => i === 0 || number > numbers[i - 1]);
export const inOrder = (changes) => rises(changes.map(({ revision }) => revision));
/** Calls a function `count` times at once, and returns the results. */
export const times = (count, make) => Promise.all(Array.from({ length: count }, (_, i) => make(i)));
/** Returns the error that a promise rejects with, and rejects if it resolves. */
export const failure = (promise) =>
  promise.then(
    (result) => Promise.reject(new Error(`it gave ${result}`)),
    (error) => error,
  );
