// The contract of freshet/state, which holds on every backend.
import { describe } from "vitest";
import { billing } from "../support/state.js";
import { calls } from "./topics/calls.js";
import { expiry } from "./topics/expiry.js";
import { locks } from "./topics/locks.js";
import { model } from "./topics/model.js";
import { modules } from "./topics/modules.js";
import { watches } from "./topics/watches.js";

export function stateConformance(backend) {
  async function setUp(options) {
    const store = backend.newStore();
    return { store, ours: await billing(store, options), theirs: await billing(store, options) };
  }
  for (const topic of [calls, modules, expiry, locks, model, watches])
    describe(topic.name, () => topic(setUp, backend));
}
