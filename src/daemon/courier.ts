// Sends queued alerts. Each attempt is first claimed by compare-and-set, so two daemons never send one alert at once.
import { tailOf } from "../control/logs.js";
import { logLinesTold, type Post, type PostResult, postOf } from "../model/alert-message.js";
import { addressOf, type DeliveryRecord } from "../model/alerts.js";
import { formatTime } from "../model/duration.js";
import { UserError } from "../model/errors.js";
import { patterns } from "../model/keys.js";
import { type Cancel, every } from "../model/world.js";
import { ordered } from "../records/records.js";
import type { TypedEntry } from "../records/typed-bucket.js";
import type { Context } from "./context.js";

export interface Postage {
  /** Sends a webhook request. It must finish within `claimMs`. */
  post(post: Post): Promise<PostResult>;
  /** Returns the URL of the web UI. */
  page(): string | undefined;
}

type Delivery = TypedEntry<DeliveryRecord>;

/** The queue of one alert of one definition. */
interface Route {
  readonly pending: Map<string, Delivery>;
  /** The times of the last few attempts. */
  readonly triedAtMs: number[];
  heldUntilMs: number;
  isSending: boolean;
  cancel: Cancel | undefined;
}

const [second, minute, hour] = [1000, 60_000, 3_600_000];
/** The time after which an attempt without a result is repeated. */
const claimMs = 30 * second;
/** The most messages per minute. Further alerts are combined into a digest, since Slack accepts one per second. */
const eachMinute = 5;
const digestMax = 500;
const giveUpMs = 24 * hour;
/** How long a finished delivery is kept. Its record prevents the same notice from being sent again. */
const keptMs = 7 * 24 * hour;

export class Courier {
  private readonly routes = new Map<string, Route>();

  constructor(
    private readonly context: Context,
    private readonly postage: Postage,
  ) {}

  async start(): Promise<void> {
    const { records, world, signal, background } = this.context;
    const options = { pattern: patterns.deliveries, from: "current", signal } as const;
    const watch = await records.deliveries.watch(options, (change) => {
      if (change.op === "put") this.note(change);
    });
    background.run(watch.done);
    const stopSweeping = every(world.clock, hour, () => background.run(this.sweep()));
    signal.addEventListener("abort", () => {
      stopSweeping();
      for (const { cancel } of this.routes.values()) cancel?.();
    });
  }

  /** Reschedules every queue. Call it after the clock jumps, which timers do not notice. */
  reconsider(): void {
    for (const route of this.routes.values()) this.plan(route);
  }

  private note(delivery: Delivery): void {
    const { definition, alert, state } = delivery.value;
    const name = `${definition} ${alert}`;
    const route = this.routes.get(name) ?? {
      pending: new Map(),
      triedAtMs: [],
      heldUntilMs: 0,
      isSending: false,
      cancel: undefined,
    };
    if (state !== "pending") route.pending.delete(delivery.key);
    else if (delivery.revision > (route.pending.get(delivery.key)?.revision ?? 0)) {
      this.routes.set(name, route);
      route.pending.set(delivery.key, delivery);
      this.plan(route);
    }
  }

  private plan(route: Route): void {
    const { world, signal, background } = this.context;
    route.cancel?.();
    if (route.isSending || route.pending.size === 0 || signal.aborted) return;
    route.cancel = world.clock.after(0, () => {
      const nowMs = world.clock.now();
      const tried = route.triedAtMs.filter((atMs) => atMs <= nowMs);
      let dueMs = Infinity;
      for (const { value } of route.pending.values()) dueMs = Math.min(dueMs, value.at_ms);
      const freeMs = Math.max((tried.at(-1) ?? 0) + second, (tried.at(-eachMinute) ?? 0) + minute, route.heldUntilMs);
      if (Math.max(dueMs, freeMs) <= nowMs) background.run(this.send(route));
      else if (dueMs < Infinity)
        route.cancel = world.clock.after(Math.max(dueMs, freeMs) - nowMs, () => this.plan(route));
    });
  }

  private async send(route: Route): Promise<void> {
    const { clock } = this.context.world;
    route.isSending = true;
    const due = [...route.pending.values()]
      .filter(({ value }) => value.at_ms <= clock.now())
      .sort((a, b) => a.value.notice.at_ms - b.value.notice.at_ms);
    // Send a small backlog one by one, so that a retry has the same id as before and the receiver can recognize it.
    const batch = due.slice(0, due.length > eachMinute ? digestMax : 1);
    const claims = batch.map((delivery) =>
      this.write(route, delivery, { attempts: delivery.value.attempts + 1, at_ms: clock.now() + claimMs }),
    );
    const [first, ...others] = (await Promise.all(claims)).flatMap((claimed) => claimed ?? []);
    if (first) {
      const result = await this.tell(first, others);
      route.triedAtMs.push(clock.now());
      route.triedAtMs.splice(0, route.triedAtMs.length - eachMinute);
      await this.conclude(route, [first, ...others], result);
    }
    route.isSending = false;
    this.plan(route);
  }

  private async tell({ value: first }: Delivery, others: readonly Delivery[]): Promise<PostResult> {
    const { records, world } = this.context;
    try {
      const alert = (await records.definitions.get(first.definition)).alerts[first.alert];
      if (!alert) return { kind: "refused", error: "its definition has no such alert" };
      const log = first.notice.log ? await tailOf(this.context, first.notice.log, logLinesTold) : [];
      const notices = [first.notice, ...others.map(({ value }) => value.notice)] as const;
      const telling = { notices, log, page: this.postage.page() };
      return await this.postage.post(postOf(addressOf(alert, world.env), alert.format, telling));
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      return { kind: "again", error: error.message };
    }
  }

  private async conclude(route: Route, batch: readonly [Delivery, ...Delivery[]], result: PostResult): Promise<void> {
    const { world, log } = this.context;
    const nowMs = world.clock.now();
    const { notice, alert, attempts } = batch[0].value;
    const error = result.kind === "sent" ? undefined : result.error;
    const backOffMs = Math.min(second * 2 ** attempts, 10 * minute);
    const nextMs = result.kind === "again" ? nowMs + Math.min(Math.max(result.afterMs ?? 0, backOffMs), hour) : 0;
    if (result.kind === "again" && result.afterMs !== undefined) route.heldUntilMs = nextMs;
    const stateOf = ({ value }: Delivery): DeliveryRecord["state"] => {
      if (result.kind === "sent") return "sent";
      // Even after days without a daemon, each delivery gets a few attempts.
      const isOld = nowMs - value.notice.at_ms > giveUpMs && value.attempts >= 10;
      return result.kind === "refused" || isOld ? "abandoned" : "pending";
    };
    await Promise.all(
      batch.map((delivery) => {
        const state = stateOf(delivery);
        return this.write(route, delivery, { state, error, at_ms: state === "pending" ? nextMs : nowMs });
      }),
    );
    const what = `alert ${alert + 1} of ${notice.graph}, "${notice.title}"${batch.length > 1 ? ` and ${batch.length - 1} more` : ""}`;
    const fields = { graph: notice.graph, alert: alert + 1, notices: batch.length, attempts, error };
    const state = stateOf(batch[0]);
    if (state === "sent") log("info", "alert_sent", `sent ${what}`, fields);
    else if (state === "abandoned") log("error", "alert_abandoned", `gave up on ${what}: ${error}`, fields);
    else log("warn", "alert_retry", `${what} is tried again at ${formatTime(nextMs)}, after: ${error}`, fields);
  }

  /** Updates a delivery. Returns undefined if another daemon updated it first, and keeps that version in `pending`. */
  private async write(
    route: Route,
    { key, value, revision }: Delivery,
    change: Partial<DeliveryRecord>,
  ): Promise<Delivery | undefined> {
    const { deliveries } = this.context.records;
    const next = { ...value, ...change };
    const written = await deliveries.update(key, next, revision);
    const now = written === "conflict" ? await deliveries.get(key) : { key, value: next, revision: written };
    if (now?.value.state === "pending") route.pending.set(key, now);
    else route.pending.delete(key);
    return written === "conflict" ? undefined : now;
  }

  private async sweep(): Promise<void> {
    const { records, world } = this.context;
    for await (const page of records.deliveries.scan(patterns.deliveries)) {
      const old = page.filter(({ value }) => value.state !== "pending" && world.clock.now() - value.at_ms > keptMs);
      await Promise.all(old.map(({ key }) => records.deliveries.delete(key, ordered)));
    }
  }
}
