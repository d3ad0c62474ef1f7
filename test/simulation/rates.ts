// The pool "api", whose limit and rate the graphs declare, and the server behind it, which checks the rate.

import { queueOf } from "../../src/core/pools/queues.js";
import { parseRate } from "../../src/core/pools/rate.js";

/** The pools that nodes name. Two lists have the same pools in opposite orders, which invites a deadlock. */
const choices = [
  "default",
  "other",
  "default",
  "other",
  "api",
  ["other", "api"],
  ["api", "other"],
  ["default", "other"],
];

export const randomPool = (rng) => rng.pick(choices);
export const allQueues = [...new Set(choices.map((pools) => queueOf([pools].flat())))];

export const randomTerms = (rng) => ({ limit: rng.between(1, 3), rate: rng.pick(["1/s", "2/s", "1/2s", "2/5s"]) });

export class RatedServer {
  #times = [];

  constructor(checker, { rate }) {
    this.checker = checker;
    this.rate = parseRate(rate);
  }

  /** The spent turns are written without a sync. */
  powerCut() {
    this.#times = [];
  }

  /**
   * Makes a task's requests until `isRunning` says no more: one at its start, or one after each call of `throttle`. A task
   * may pause for seconds between getting a turn and using it.
   */
  async serve({ throttle, log }, process, isRunning) {
    const { rng, clock } = process.sim;
    const pause = () => new Promise((resume) => clock.after(rng.pick([0, 0, 30, 300, 1500]), resume));
    // Whatever the task says reaches a frozen worker only later.
    const tell = (action) => new Promise((told) => process.clock.after(0, () => told(isRunning() && action())));
    const calls = rng.pick([0, 0, 1, 3, 6]);
    await pause();
    if (calls === 0 && throttle.hasStartTurns && isRunning()) this.#request(process);
    await tell(() => throttle.started(process));
    for (let call = 1; call <= calls; call++) {
      await pause();
      const error = await tell(() => throttle.take(call, "api", log));
      await pause();
      if (!isRunning()) return;
      this.checker.check(error === undefined, 8, `throttle failed: ${error}`);
      this.checker.count("throttle passed");
      this.#request(process);
      await tell(() => throttle.used(call, process));
    }
  }

  #request(process) {
    if (process.hasLapsed) return;
    const { checker, rate } = this;
    const nowMs = checker.clock.now();
    this.#times = [...this.#times.filter((atMs) => nowMs - atMs < rate.periodMs), nowMs];
    checker.note(`${process.role} ${process.pid} calls the server`);
    if (this.#times.length === rate.count) checker.count("rate reached");
    checker.check(this.#times.length <= rate.count, 8, `the server got more requests than the rate ${rate.text}`);
  }
}
