// Checks every write and every attempt against the numbered invariants of docs/reference/reliability.md.
// It shares no logic with the engine.
import { createHash } from "node:crypto";
import { Attempts } from "./attempts.js";
import { Batches } from "./batches.js";
import { Renames } from "./renames.js";
import { WholeSources } from "./whole-sources.js";
import { Writes } from "./writes.js";

export class InvariantChecker {
  violations = [];
  /** How often each kind of thing happened, to show that the simulation reaches it. */
  seen = {};
  graphs = new Map();
  limits = new Map();
  /** What commands have said that they did. */
  promises = [];
  backfills = new Map();
  attempts = new Attempts(this);
  batches = new Batches(this);
  renames = new Renames(this);
  wholeSources = new WholeSources(this);
  #writes = new Writes(this);
  #events = [];
  #isReplaying = false;

  constructor(clock) {
    this.clock = clock;
  }

  get history() {
    return this.#writes.history;
  }

  get isBroken() {
    return this.violations.length > 0;
  }

  get trace() {
    return this.#events.map(([at, line, value]) => `${at % 1e7} ${line}${value ? ` = ${JSON.stringify(value)}` : ""}`);
  }

  get digest() {
    return createHash("sha256").update(this.trace.join("\n")).digest("hex");
  }

  know({ hash, graph }) {
    this.graphs.set(hash, graph);
    this.renames.bound(graph);
  }

  limit(pool, most) {
    this.limits.set(pool, most);
    return most;
  }

  note(line, value) {
    this.#events.push([this.clock.now(), line, value]);
  }

  count(what) {
    if (!this.#isReplaying) this.seen[what] = (this.seen[what] ?? 0) + 1;
  }

  violated(message) {
    this.note(`VIOLATION ${message}`);
    this.violations.push(message);
  }

  check(holds, invariant, message) {
    if (!holds && !this.#isReplaying) this.violated(`invariant ${invariant}: ${message}`);
  }

  logged({ role, pid }, event, message) {
    this.note(`${role} ${pid} logs ${event}: ${message}`);
    this.count(`log ${event}`);
  }

  /**
   * Records that an operation has returned. `holds` must be true of the run's record from now on, until that expires.
   */
  acknowledged(name, what, holds) {
    this.count(what);
    const run = this.history.run(name);
    this.promises.push({ name, id: run?.id, what, holds });
  }

  backfillAccepted(id, plan) {
    this.count("backfill");
    this.backfills.set(id, plan);
  }

  wrote(key, value, isDurable) {
    this.note(key, value);
    this.#writes.wrote(key, value, isDurable);
    this.wholeSources.wrote(key, value);
    this.batches.wrote(key, value);
  }

  deleted(key) {
    this.note(`${key} is deleted`);
    this.#writes.deleted(key);
  }

  /** Records an attempt's start. Returns a function to call when it ends, with its output if it has one. */
  started(attempt, process) {
    return (attempt.partitions ? this.batches : this.attempts).started(attempt, process);
  }

  /** Forgets the writes that are not among `kept`. */
  powerCut(kept, lost) {
    this.note(`the power is cut, and ${lost} writes are lost`);
    if (lost > 0) this.count("writes lost");
    this.#writes = new Writes(this);
    this.#isReplaying = true;
    for (const { key, value } of kept) {
      if (value !== undefined) this.#writes.wrote(key, JSON.parse(value), true);
      else if (key) this.#writes.deleted(key);
    }
    this.#isReplaying = false;
    this.attempts.powerCut();
    this.wholeSources.powerCut();
  }
}
