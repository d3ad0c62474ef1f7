// Collects the files, environment variables and vars that the members of a mapped node used.
import { inDoubt } from "../model/fingerprint.js";
import { joinFound } from "../model/found.js";
import type { Fingerprint, Found } from "../model/records.js";
import { loadFound, storeFound } from "../records/found.js";
import type { Blobs } from "../store/store.js";

const joinedAtLeast = 256;

export class Uses {
  readonly vars = new Set<string>();
  private readonly env: Record<string, string> = {};
  private found: Found[] = [];
  private joinAt = joinedAtLeast;
  /** Members that used the same things share one fingerprint object. */
  private readonly seen = new WeakSet<Fingerprint>();

  constructor(private readonly blobs: Blobs) {}

  isNew(fingerprint: Fingerprint | undefined): fingerprint is Fingerprint {
    return fingerprint !== undefined && !this.seen.has(fingerprint);
  }

  async add(fingerprint: Fingerprint): Promise<void> {
    const { env } = this;
    this.seen.add(fingerprint);
    for (const name of Object.keys(fingerprint.vars ?? {})) this.vars.add(name);
    for (const [name, hash] of Object.entries(fingerprint.env ?? {}))
      env[name] = (env[name] ?? hash) === hash ? hash : inDoubt;
    const found = await loadFound(this.blobs, fingerprint);
    if (!found || this.found.push(found) < this.joinAt) return;
    // Members mostly name the same files. Joining less often as the whole grows keeps the cost linear.
    const joined = joinFound(this.found) ?? {};
    this.found = [joined];
    this.joinAt = Object.values(joined).reduce((sum, part) => sum + Object.keys(part).length, joinedAtLeast);
  }

  /** Returns the node's own fingerprint, extended with what the members used. */
  async addedTo(fingerprint: Fingerprint, runId: string): Promise<Fingerprint> {
    const found = await storeFound(this.blobs, runId, joinFound(this.found));
    return { ...fingerprint, ...found, env: fingerprint.env && { ...fingerprint.env, ...this.env } };
  }
}
