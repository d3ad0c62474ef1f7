// A lease says which process serves a run, schedules, or has a place in a limited pool. It lasts as long as its
// holder's pulse.
import type { OnFault } from "../model/background.js";
import { keys } from "../model/keys.js";
import type { PulseRecord, RunName, RunRecord } from "../model/records.js";
import type { World } from "../model/world.js";
import type { Watch } from "../store/store.js";
import { livePulse, type Pulse } from "./pulse.js";
import { ordered, type Records } from "./records.js";

export type Release = () => Promise<unknown>;

/** No watch tells of a process that was killed. One that just was is gone within the first few looks. */
const lookAgainMs = (looks: number): number => Math.min(20 * looks, 1000);

/** The leases of one process. */
export class Leases {
  /** By the start of the keys that they wait on. */
  private readonly waiters = new Map<() => void, string>();
  private watch: Promise<Watch> | undefined;

  constructor(
    private readonly records: Records,
    private readonly world: World,
    readonly pulse: Pulse,
    private readonly onFault: OnFault,
  ) {}

  /** Waits for as long as another process has it. `onHeld` is awaited each time that is seen. */
  take(key: string, signal: AbortSignal, onHeld?: (holder: PulseRecord) => unknown): Promise<Release | undefined> {
    return this.until(key, signal, async () => {
      const lease = await this.records.leases.get(key);
      const holder = lease && lease.value.holder !== this.pulse.id && (await this.holderOf(lease.value.holder));
      if (!holder) return this.write(key, lease?.revision ?? 0);
      if (holder !== "unsure") await onHeld?.(holder);
      return undefined;
    });
  }

  /** Resolves to true once another process has taken a lease of ours, as it may after our pulse lapsed. */
  lost(key: string, signal: AbortSignal): Promise<true | undefined> {
    const look = async () => (await this.records.leases.get(key))?.value.holder !== this.pulse.id || undefined;
    return this.until(key, signal, look, () => 60_000);
  }

  /** Undefined for one that is gone. */
  async holderOf(id: string): Promise<PulseRecord | "unsure" | undefined> {
    const pulse = (await this.records.pulses.get(keys.pulse(id)))?.value;
    if (!pulse) return this.pulse.pauses.isRecent ? "unsure" : undefined;
    return this.world.probe(pulse) === "gone" ? undefined : pulse;
  }

  /** Undefined if the key has moved on from `revision`. */
  async write(key: string, revision: number): Promise<Release | undefined> {
    const { leases } = this.records;
    const expect = await leases.update(key, { holder: this.pulse.id }, revision, ordered);
    return expect === "conflict" ? undefined : () => leases.delete(key, { expect, ordered: true });
  }

  /** Looks again whenever a key that starts with `prefix` changes or a pulse ends. Undefined if `signal` aborts first. */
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

  private async openWatch(): Promise<Watch> {
    const watch = await this.records.leases.watch({ from: "now" }, ({ key, op }) => {
      const isDeath = op === "delete" && key.startsWith(keys.pulse(""));
      for (const [wake, prefix] of this.waiters) if (isDeath || key.startsWith(prefix)) wake();
    });
    watch.done.catch(this.onFault);
    return watch;
  }
}

/** The living holder of a lease. */
export async function leaseHolder(records: Records, world: World, key: string): Promise<PulseRecord | undefined> {
  const lease = await records.leases.get(key);
  const holder = lease && (await livePulse(records, world, lease.value.holder));
  return holder && world.probe(holder) !== "dying" ? holder : undefined;
}

/** The daemon that schedules, if it also runs tasks. */
export async function workingDaemon(records: Records, world: World): Promise<PulseRecord | undefined> {
  const daemon = await leaseHolder(records, world, keys.daemonLease);
  return daemon?.slots && daemon;
}

/** What there is to say of a daemon that took the lease, did not give it back, and has no pulse. */
export async function silentDaemon(records: Records): Promise<string | undefined> {
  const lease = await records.leases.get(keys.daemonLease);
  if (!lease || (await records.pulses.get(keys.pulse(lease.value.holder)))) return undefined;
  return "the last daemon was killed, or is held up, as by a full disk";
}

/** A daemon serves the runs of any definition that was published. */
export async function wasPublished(records: Records, graph: string, definition: string): Promise<boolean> {
  return (await records.published.get(keys.published(graph, definition))) !== undefined;
}

export async function isServed(records: Records, world: World, name: RunName, run: RunRecord): Promise<boolean> {
  if (await leaseHolder(records, world, keys.runLease(name))) return true;
  return (await workingDaemon(records, world)) !== undefined && wasPublished(records, name.graph, run.definition);
}
