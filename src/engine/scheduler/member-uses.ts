// Collects the files, environment variables and vars that the members of a mapped node used.

import type { Fingerprint, TracedFiles } from "../../core/records/records.js";
import { unknownHash } from "../../core/staleness/fingerprint.js";
import { mergeTracedFiles } from "../../core/staleness/traced-files.js";
import { loadTracedFiles, storeTracedFiles } from "../../storage/records/traced-files.js";
import type { Blobs } from "../../storage/store.js";

const joinedAtLeast = 256;

export class MemberUses {
  readonly vars = new Set<string>();
  private readonly env: Record<string, string> = {};
  private found: TracedFiles[] = [];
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
      env[name] = (env[name] ?? hash) === hash ? hash : unknownHash;
    const found = await loadTracedFiles(this.blobs, fingerprint);
    if (!found || this.found.push(found) < this.joinAt) return;
    // Members mostly name the same files. Joining less often as the whole grows keeps the cost linear.
    const joined = mergeTracedFiles(this.found) ?? {};
    this.found = [joined];
    this.joinAt = Object.values(joined).reduce((sum, part) => sum + Object.keys(part).length, joinedAtLeast);
  }

  /** Returns the node's own fingerprint, extended with what the members used. */
  async addedTo(fingerprint: Fingerprint, runId: string): Promise<Fingerprint> {
    const found = await storeTracedFiles(this.blobs, runId, mergeTracedFiles(this.found));
    return { ...fingerprint, ...found, env: fingerprint.env && { ...fingerprint.env, ...this.env } };
  }
}
