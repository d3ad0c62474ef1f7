// Keeps a pool's rate across processes. Each wish for a turn is a ticket in one line, which changes by compare-and-set. A
// ticket has its turn once it and those ahead of it fit beside the spent turns. It keeps its place until the turn has been
// used, and only then begins its period as a spent turn. So a process that pauses with a turn lowers the rate, and
// cannot raise it.

import type { Cancel, Platform } from "../../core/platform.js";
import type { Rate } from "../../core/pools/rate.js";
import type { RateLineRecord, Versioned } from "../../core/records/records.js";
import { keyPatterns, storeKeys } from "../../core/records/store-keys.js";
import type { Watch } from "../../storage/contract/records.js";
import { noSync, type Records } from "../../storage/records/records.js";
import { Background, type OnError } from "../../util/async/background.js";
import type { StopSignal } from "../../util/async/stop-controller.js";
import type { Leases } from "../coordination/leases.js";
import { SpentTurns } from "./spent-turns.js";

export interface RateLineOptions {
  readonly records: Records;
  readonly platform: Platform;
  /** This process's leases. Their heartbeat must be in the store before the worker takes a task. */
  readonly leases: Leases;
  readonly onError: OnError;
}

export interface Turn {
  readonly ticket: string;
  readonly rates: readonly Rate[];
  state: "held" | "spent" | "returned";
  /** The store key of the record that counts it as spent. */
  key?: string;
}

interface Waiter {
  /** The rates may change during the wait. */
  rates(): readonly Rate[];
  end(turn: Turn | undefined): void;
}

/** These bound the line's record. A process that has no ticket may always add one. */
const ticketsOfProcess = 256;
const ticketsInLine = 4096;

/** How long a spare ticket is kept where a commit is quick. */
const spareMs = 30;

const holderOf = (ticket: string): string => ticket.slice(0, ticket.lastIndexOf("-"));

/** Returns a time to live that outlasts the rates' periods. */
const ttlOf = (rates: readonly Rate[]): number =>
  1000 * (1 + Math.ceil(Math.max(0, ...rates.map(({ periodMs }) => periodMs)) / 1000));

export class RateLine {
  private readonly background: Background;
  private readonly spent: SpentTurns;
  private readonly watch: Promise<Watch>;
  /** The line as the watch has it. Only that one agrees with the spent turns, so only that one gives turns. */
  private line: readonly string[] = [];
  /** The newest line that this process knows of. */
  private latest: Versioned<RateLineRecord> = { value: { tickets: [] }, revision: 0 };
  private readonly waiters = new Set<Waiter>();
  /** This process's tickets that wait for their turns, and those that have had them and must still keep their places. */
  private asked: string[] = [];
  private readonly held = new Set<string>();
  private toSpend: Turn[] = [];
  private toRefund: Turn[] = [];
  /** As many tickets as were just used are kept ready, so that the next waiters need not wait for a write. */
  private spares = 0;
  private readonly timers = new Set<Cancel>();
  private serial = 0;
  private isWriting = false;
  private isSpending = false;
  private isPolling = false;
  private isStopped = false;

  constructor(
    private readonly options: RateLineOptions,
    private readonly pool: string,
  ) {
    const { records, platform, onError } = options;
    this.background = new Background(onError);
    this.spent = new SpentTurns(platform.clock, () => this.update());
    this.watch = records.rates.watch({ pattern: keyPatterns.rate(pool), from: "current" }, (change) => {
      if (this.isStopped) return;
      if (change.op === "delete") this.spent.remove(change.key);
      else if ("count" in change.value) this.spent.add(change.key, change.value);
      else {
        this.line = change.value.tickets;
        this.learn({ value: change.value, revision: change.revision });
      }
      this.update();
    });
    this.watch.then(({ done }) => done).catch(onError);
  }

  /** Waits for a turn, which must then be spent or given back. Returns undefined if `signal` aborts first. */
  take(rates: Waiter["rates"], signal: StopSignal): Promise<Turn | undefined> {
    return new Promise((resolve) => {
      if (signal.aborted) return resolve(undefined);
      const onAbort = (): void => {
        end(undefined);
        this.update();
      };
      const end = (turn: Turn | undefined): void => {
        signal.removeEventListener("abort", onAbort);
        this.waiters.delete(waiter);
        resolve(turn);
      };
      const waiter = { rates, end };
      signal.addEventListener("abort", onAbort);
      this.waiters.add(waiter);
      this.update();
    });
  }

  /** Begins a turn's period. Call it once the server must have seen the request. */
  spend(turn: Turn): void {
    if (turn.state !== "held") return;
    turn.state = "spent";
    this.toSpend.push(turn);
    this.storeSpent();
  }

  /** Frees a turn for which no request was made, even if it has been spent. */
  giveBack(turn: Turn): void {
    if (turn.state === "returned") return;
    turn.state = "returned";
    if (turn.key === undefined) this.held.delete(turn.ticket);
    else this.toRefund.push(turn);
    this.storeSpent();
    this.update();
  }

  /** Gives the turns that are due, and asks for as many tickets as are needed. */
  update(): void {
    this.giveTurns();
    const room = this.line.length < ticketsInLine ? ticketsOfProcess - this.held.size : Number(this.held.size === 0);
    const wanted = Math.max(0, Math.min(this.waiters.size + this.spares, room));
    this.asked.splice(wanted);
    while (this.asked.length < wanted) this.asked.push(this.newId());
    this.storeLine();
    this.pollWhileWaiting();
  }

  /** Resolves once the store has the turns that were spent. No turn may be held or awaited any more. */
  async stop(): Promise<void> {
    this.isStopped = true;
    this.spares = 0;
    for (const cancel of this.timers) cancel();
    this.update();
    await this.background.idle();
    this.spent.clear();
    (await this.watch.catch(() => undefined))?.stop();
  }

  private newId(): string {
    return `${this.options.leases.heartbeat.id}-${this.serial++}`;
  }

  private after(ms: number, action: () => void): void {
    const cancel = this.options.platform.clock.after(ms, () => {
      this.timers.delete(cancel);
      action();
    });
    this.timers.add(cancel);
  }

  private giveTurns(): void {
    // Others may have taken this process for dead, and removed its tickets.
    if (this.options.leases.heartbeat.pauses.wasRecentlyPaused) return;
    for (const waiter of this.waiters) {
      const [[ticket = ""], rates] = [this.asked, waiter.rates()];
      const place = this.line.indexOf(ticket);
      if (place === -1 || place >= this.spent.roomIn(rates)) return;
      this.asked.shift();
      this.held.add(ticket);
      waiter.end({ ticket, rates, state: "held" });
      this.spares++;
      this.after(Math.max(spareMs, this.options.platform.timings.earlyClaimMs), () => {
        this.spares--;
        this.update();
      });
    }
  }

  private learn(line: Versioned<RateLineRecord>): void {
    if (line.revision > this.latest.revision) this.latest = line;
  }

  /** Writes the line that `change` returns. Returns false if it was no change. */
  private async changeLine(change: (tickets: readonly string[]) => readonly string[]): Promise<boolean> {
    const { rates } = this.options.records;
    const key = storeKeys.rate(this.pool, "line");
    const before = this.latest;
    const value = { tickets: change(before.value.tickets) };
    if (value.tickets.join() === before.value.tickets.join()) return false;
    const revision = await rates.update(key, value, before.revision, noSync);
    if (revision !== "conflict") this.learn({ value, revision });
    else if (this.latest === before) {
      const stored = (await rates.get(key)) as Versioned<RateLineRecord> | undefined;
      if (stored) this.learn(stored);
      else this.latest = { value: { tickets: [] }, revision: 0 };
    }
    return true;
  }

  /** Makes the line hold exactly this process's tickets, with one write at a time for all changes so far. */
  private storeLine(): void {
    if (this.isWriting) return;
    this.isWriting = true;
    const self = `${this.options.leases.heartbeat.id}-`;
    const withOwn = (tickets: readonly string[]): string[] => {
      const asked = new Set(this.asked);
      const kept = tickets.filter(
        (ticket) => !ticket.startsWith(self) || asked.delete(ticket) || this.held.has(ticket),
      );
      return [...kept, ...asked];
    };
    const write = async (): Promise<void> => {
      try {
        do await this.changeLine(withOwn);
        while (withOwn(this.latest.value.tickets).join() !== this.latest.value.tickets.join());
      } finally {
        this.isWriting = false;
      }
    };
    this.background.run(write());
  }

  /** Stores the spent turns, and only then frees their places. So every watcher counts each turn at least once. */
  private storeSpent(): void {
    if (this.isSpending) return;
    this.isSpending = true;
    const write = async (): Promise<void> => {
      try {
        while (this.toSpend.length + this.toRefund.length > 0) {
          const [turns, refunded] = [this.toSpend.filter(({ state }) => state === "spent"), this.toRefund];
          [this.toSpend, this.toRefund] = [[], []];
          const key = storeKeys.rate(this.pool, this.newId());
          for (const turn of turns) turn.key = key;
          const refunds = refunded.length > 0 ? refunded.flatMap((turn) => turn.key ?? []) : undefined;
          const ttlMs = ttlOf([...new Set([...turns, ...refunded].flatMap(({ rates }) => rates))]);
          await this.options.records.rates.put(key, { count: turns.length, refunds }, { ttlMs, sync: false });
          for (const { ticket } of turns) this.held.delete(ticket);
          this.update();
        }
      } finally {
        this.isSpending = false;
      }
    };
    this.background.run(write());
  }

  /** No watch reports a killed process, or the end of this one's grace after a pause. */
  private pollWhileWaiting(): void {
    if (this.isPolling || this.isStopped || this.waiters.size === 0) return;
    this.isPolling = true;
    const poll = async (): Promise<void> => {
      for (const holder of new Set(this.line.map(holderOf))) await this.removeIfDead(holder);
      this.isPolling = false;
      this.update();
    };
    this.after(this.options.platform.timings.pollMs, () => this.background.run(poll()));
  }

  /** Removes a dead process's tickets. Those that may have had their turns are spent, since it may have used them. */
  private async removeIfDead(holder: string): Promise<void> {
    const { leases, records } = this.options;
    if (this.waiters.size === 0 || holder === leases.heartbeat.id || (await leases.holderOf(holder))) return;
    const [waiter] = this.waiters;
    if (!waiter) return;
    const rates = waiter.rates();
    const all = this.line.filter((ticket) => holderOf(ticket) === holder);
    if (all.length === 0) return;
    // Turns that were counted twice for a moment may hide some room, so any ticket within the whole rate counts.
    const front = this.line.slice(0, Math.min(...rates.map(({ count }) => count)));
    const count = front.filter((ticket) => holderOf(ticket) === holder).length;
    const key = storeKeys.rate(this.pool, `${all[0]}-lost`);
    if (count > 0) await records.rates.create(key, { count }, { ttlMs: ttlOf(rates), sync: false });
    while (await this.changeLine((tickets) => tickets.filter((ticket) => !all.includes(ticket))));
  }
}
