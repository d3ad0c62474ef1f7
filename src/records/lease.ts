// A lease says which process drives a run, is the leader, or has a slot in a limited pool. It lasts as long as its
// holder's heartbeat.
import type { OnFault } from "../model/background.js";
import { keys } from "../model/keys.js";
import type { PulseRecord } from "../model/records.js";
import { every, type World } from "../model/world.js";
import type { Watch } from "../store/store.js";
import type { Pulse } from "./pulse.js";
import { ordered, type Records } from "./records.js";

export type Release = () => Promise<unknown>;

export interface Terms {
  /** Called and awaited each time that another process is found to hold the lease. */
  readonly onHeld?: ((holder: PulseRecord) => unknown) | undefined;
  /** Returns true to take the lease from this living holder. */
  readonly displaces?: ((holder: PulseRecord) => boolean) | undefined;
  /** A time to live, for a lease that must pass on sooner than a heartbeat expires. */
  readonly ttlMs?: number | undefined;
}

/** No watch reports a killed process, so waiters poll. The first polls are quick, to catch one that is exiting. */
const lookAgainMs = (looks: number): number => Math.min(20 * looks, 1000);

/** The leases of one process. */
export class Leases {
  /** The key prefix that each waiter waits on. */
  private readonly waiters = new Map<() => void, string>();
  private watch: Promise<Watch> | undefined;
  private readonly kept = new Set<string>();

  constructor(
    private readonly records: Records,
    private readonly world: World,
    readonly pulse: Pulse,
    private readonly onFault: OnFault,
    /** The only leases that this process waits for. A thousand workers must not each receive every heartbeat. */
    private readonly pattern?: string,
  ) {}

  /** Takes a lease, waiting while another process holds it. Returns undefined if `signal` aborts first. */
  take(key: string, signal: AbortSignal, { onHeld, displaces, ttlMs }: Terms = {}): Promise<Release | undefined> {
    return this.until(key, signal, async () => {
      const lease = await this.records.leases.get(key);
      const holder = lease && lease.value.holder !== this.pulse.id && (await this.holderOf(lease.value.holder));
      if (!holder || (holder !== "unsure" && displaces?.(holder))) {
        return ttlMs ? this.keep(key, lease?.revision ?? 0, ttlMs) : this.write(key, lease?.revision ?? 0);
      }
      if (holder !== "unsure") await onHeld?.(holder);
      return undefined;
    });
  }

  /** Resolves to true once another process has taken our lease, as it may after our heartbeat expired. */
  lost(key: string, signal: AbortSignal): Promise<true | undefined> {
    const look = async (): Promise<true | undefined> => {
      const holder = (await this.records.leases.get(key))?.value.holder;
      // A lease with a time to live expires in any outage, and is written again afterwards.
      return (holder !== this.pulse.id && (holder !== undefined || !this.kept.has(key))) || undefined;
    };
    return this.until(key, signal, look, () => 60_000);
  }

  /** Returns a process's heartbeat, or undefined if it is gone. After a pause of our own, a missing one is "unsure". */
  async holderOf(id: string): Promise<PulseRecord | "unsure" | undefined> {
    const pulse = (await this.records.pulses.get(keys.pulse(id)))?.value;
    if (!pulse) return this.pulse.pauses.isRecent ? "unsure" : undefined;
    return this.world.probe(pulse) === "gone" ? undefined : pulse;
  }

  /** Writes the lease at `revision`. Returns undefined on a conflict. */
  async write(key: string, revision: number): Promise<Release | undefined> {
    const { leases } = this.records;
    const expect = await leases.update(key, { holder: this.pulse.id }, revision, ordered);
    return expect === "conflict" ? undefined : () => leases.delete(key, { expect, ordered: true });
  }

  /** Polls `check` until it returns a value or `signal` aborts. A change under `prefix` or a death wakes it. */
  async until<T>(
    prefix: string,
    signal: AbortSignal,
    look: () => Promise<T | undefined>,
    waitMs = lookAgainMs,
  ): Promise<T | undefined> {
    for (let looks = 1; !signal.aborted; looks++) {
      let wake = (): void => {};
      const woken = new Promise<void>((resolve) => {
        wake = resolve;
      });
      this.waiters.set(wake, prefix);
      signal.addEventListener("abort", wake);
      try {
        const wasWatching = this.watch !== undefined;
        await this.watch;
        const found = await look();
        if (found !== undefined || signal.aborted) return found;
        this.watch ??= this.openWatch();
        const cancel = this.world.clock.after(wasWatching ? waitMs(looks) : 0, wake);
        await woken;
        cancel();
      } finally {
        this.waiters.delete(wake);
        signal.removeEventListener("abort", wake);
      }
    }
    return undefined;
  }

  async stop(): Promise<void> {
    (await this.watch)?.stop();
  }

  /** Writes the lease, and renews it until it is released or another process has it. */
  private async keep(key: string, revision: number, ttlMs: number): Promise<Release | undefined> {
    const { leases } = this.records;
    const lease = { holder: this.pulse.id };
    const first = await leases.update(key, lease, revision, { ttlMs });
    if (first === "conflict") return undefined;
    let expect = first;
    let renewing: Promise<void> | undefined;
    const renew = async (): Promise<void> => {
      let written = await leases.update(key, lease, expect, { ttlMs });
      if (written === "conflict") written = await leases.create(key, lease, { ttlMs });
      if (written !== "conflict") expect = written;
      renewing = undefined;
    };
    const stop = every(this.world.clock, ttlMs / 3, () => {
      renewing ??= renew().catch(this.onFault);
    });
    this.kept.add(key);
    return async () => {
      stop();
      this.kept.delete(key);
      await renewing;
      await leases.delete(key, { expect });
    };
  }

  private async openWatch(): Promise<Watch> {
    const watch = await this.records.leases.watch({ pattern: this.pattern, from: "now" }, ({ key, op }) => {
      const isDeath = op === "delete" && key.startsWith(keys.pulse(""));
      for (const [wake, prefix] of this.waiters) if (isDeath || key.startsWith(prefix)) wake();
    });
    watch.done.catch(this.onFault);
    return watch;
  }
}
