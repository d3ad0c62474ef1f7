// Sends offers between processes as text, with large values in blobs.
import type { OnFault } from "../model/background.js";
import type { Json } from "../model/json.js";
import { keys, patterns } from "../model/keys.js";
import { Recent } from "../model/recent.js";
import type { Offer, Upstream } from "../model/task.js";
import type { Queue, Watch } from "../store/store.js";
import { unlessUnreadable } from "./definitions.js";
import type { Records } from "./records.js";
import { getValue, outputBytes, putValue } from "./values.js";

/** A text, or the name of the blob that holds it. */
type Carried = string | { readonly blob: string };

interface Message extends Omit<Offer, "upstreams" | "item"> {
  readonly upstreams: Carried;
  readonly item?: Carried | undefined;
}

const inlineCharacters = 16 * 1024;
const keptCharacters = 32 * 1024 * 1024;

export class FleetQueue implements Queue<Offer> {
  private readonly announced = new Set<string>();
  /** The offers that wait for their blobs to be stored, by id. */
  private readonly unsent = new Map<string, Offer>();
  /** The members of a node share their upstreams, which are then stored once, and read once by each worker. */
  private readonly stored = new WeakMap<object, { carried: Carried | Promise<Carried>; offers: WeakSet<Offer> }>();
  private readonly loaded = new Recent<string, readonly Upstream[]>(keptCharacters);

  constructor(
    private readonly records: Records,
    private readonly queue: Queue<string>,
    private readonly onFault: OnFault,
  ) {}

  /** Calls `onPool` for each pool that has ever had an offer. */
  watchPools(onPool: (pool: string) => void): Promise<Watch> {
    return this.records.queues.watch({ pattern: patterns.queues, from: "current" }, (change) => {
      if (change.op === "put") onPool(change.value.pool);
    });
  }

  offer(pool: string, id: string, offer: Offer): void {
    this.unsent.set(id, offer);
    this.send(pool, id, offer).catch(this.onFault);
  }

  withdraw(pool: string, id: string): boolean {
    const wasUnsent = this.unsent.delete(id);
    return this.queue.withdraw(pool, id) || wasUnsent;
  }

  forget(pool: string, id: string): void {
    this.unsent.delete(id);
    this.queue.forget(pool, id);
  }

  async take(pool: string, signal: AbortSignal, room?: number): Promise<Offer | undefined> {
    for (;;) {
      const text = await this.queue.take(pool, signal, room);
      // A run that has expired since the offer has no blobs, and nothing left to do.
      const offer = text && (await this.decode(JSON.parse(text)).catch(unlessUnreadable));
      if (offer || signal.aborted) return offer || undefined;
    }
  }

  private async send(pool: string, id: string, offer: Offer): Promise<void> {
    const { upstreams, item } = offer;
    const message: Message = {
      ...offer,
      upstreams: await this.carry(offer, upstreams, () => JSON.stringify(upstreams)),
      item: item && (await this.carry(offer, offer, () => item)),
    };
    let text = JSON.stringify(message);
    if (Buffer.byteLength(text) > (this.queue.messageBytesMax ?? Infinity))
      text = JSON.stringify({ blob: (await putValue(this.records.blobs, offer.run.id, text)).name });
    if (this.unsent.get(id) !== offer) return;
    this.unsent.delete(id);
    this.queue.offer(pool, id, text);
    if (this.announced.has(pool)) return;
    this.announced.add(pool);
    await this.records.queues.create(keys.queue(pool), { pool });
  }

  private carry(offer: Offer, owner: object, textOf: () => string): Carried | Promise<Carried> {
    const known = this.stored.get(owner);
    // A repeated offer may have been dropped because of a damaged blob, which another put repairs.
    if (known && !known.offers.has(offer)) {
      known.offers.add(offer);
      return known.carried;
    }
    const text = textOf();
    const carried =
      text.length <= inlineCharacters
        ? text
        : putValue(this.records.blobs, offer.run.id, text).then(({ name }) => ({ blob: name }));
    this.stored.set(owner, { carried, offers: new WeakSet([offer]) });
    return carried;
  }

  private textOf(carried: Carried): string | Promise<string> {
    return typeof carried === "string" ? carried : getValue(this.records.blobs, carried.blob);
  }

  private async decode(sent: Message | Exclude<Carried, string>): Promise<Offer> {
    const message: Message = "blob" in sent ? JSON.parse(await this.textOf(sent)) : sent;
    const name = typeof message.upstreams === "string" ? message.upstreams : message.upstreams.blob;
    let upstreams = this.loaded.get(name);
    if (!upstreams) {
      const text = await this.textOf(message.upstreams);
      upstreams = JSON.parse(text) as Upstream[];
      // The worker caches their loaded outputs for as long. The largest must fit, and small ones must not pile up.
      this.loaded.set(
        name,
        upstreams,
        Math.min(keptCharacters, Math.max(outputBytes(upstreams), text.length, inlineCharacters)),
      );
      this.loaded.trim();
    }
    return { ...message, upstreams, item: message.item && ((await this.textOf(message.item)) as Json) } as Offer;
  }
}
