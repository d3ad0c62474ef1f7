// Reserves space with filler messages that only urgent writes may purge, since a full server refuses even a delete
// marker but still purges. Other writes that met a full server wait until the filler is back.

import { randomBytes } from "node:crypto";
import { singleFlight } from "../../util/async/single-flight.js";
import { DeniedError, FullError } from "../contract/errors.js";
import { Publisher } from "./publisher.js";
import type { NatsStream } from "./stream.js";

const reserveBytes = 2 ** 19;
const partBytesMax = 2 ** 16;
/** How long a reserve that was seen complete goes unchecked. */
const trustedMs = 10_000;

export class NatsReserve {
  private readonly publisher: Publisher;
  private completeAt = -Infinity;
  wasReleased = false;
  /** Fills the reserve as far as it fits. Returns false if the servers are too full for all of it. */
  readonly restore = singleFlight(() => this.fill());

  constructor(
    private readonly stream: NatsStream,
    private readonly subject: string,
  ) {
    this.publisher = new Publisher(stream);
  }

  async ensure(): Promise<boolean> {
    return performance.now() - this.completeAt < trustedMs || this.restore();
  }

  async release(): Promise<void> {
    this.completeAt = -Infinity;
    this.wasReleased = true;
    await this.stream.purge({ filter: `${this.subject}.>` });
  }

  private async fill(): Promise<boolean> {
    const partBytes = Math.min(partBytesMax, this.stream.nats.server.max_payload >> 1);
    this.completeAt = -Infinity;
    try {
      // Each part is named by the number of bytes up to its end.
      const last = await this.stream.last(`${this.subject}.>`);
      for (let kept = Number(last?.subject.slice(this.subject.length + 1) ?? 0); kept < reserveBytes; ) {
        kept += partBytes;
        const part = { subject: `${this.subject}.${kept}`, data: randomBytes(partBytes), expect: 0 };
        await this.publisher.publish({ ...part, failsWhenFull: true });
      }
    } catch (error) {
      if (error instanceof FullError) return false;
      // A user who may not write the reserve does without it.
      if (!(error instanceof DeniedError)) throw error;
    }
    this.completeAt = performance.now();
    return true;
  }
}
