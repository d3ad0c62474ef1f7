// Lists the files and objects that a result of format 1 is assumed to have used, as a trace would have.

import type { Node } from "../../core/graph/graph.js";
import type { Hashes, NodeRecord, StoredTracedFiles, TracedData } from "../../core/records/records.js";
import type { RunRef } from "../../core/runs/task.js";
import { nameIn, namesPartition } from "../../core/staleness/file-names.js";
import { hashMetadata, withHashes, withoutEmptyFields } from "../../core/staleness/traced-files.js";
import type { Planner } from "../../features/staleness/planner.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { fullOutput } from "../../storage/records/trimmed-records.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import type { Baseline, NodeFiles } from "./baseline.js";
import { filesById } from "./first-sight.js";
import { isWrittenSince } from "./guessed-files.js";
import { isTagged } from "./old-results.js";

/** Stands for the hash that a file or an object had before it was replaced. It equals no hash. */
const replacedHash = "replaced";

export class AssumedFiles {
  private readonly byId: ReadonlyMap<string, NodeFiles | undefined>;
  private readonly written = new Map<NodeFiles, Promise<string[]>>();

  constructor(
    private readonly planner: Planner,
    private readonly baseline: Baseline,
  ) {
    this.byId = filesById(baseline);
  }

  seenAtMs(node: Node): number | undefined {
    return this.byId.get(node.id)?.at_ms;
  }

  /** Fetches the metadata of the objects that these sensor results found, all at once. */
  async prefetch(records: readonly NodeRecord[]): Promise<void> {
    const urls: string[] = [];
    for (const record of records)
      if (record.fingerprint && isTagged(record.fingerprint)) urls.push(...(await this.urlsIn(record)));
    await this.planner.dependencies.changes.prefetch(urls);
  }

  /** `isFromFile` is true if `freshet run` produced the result, and false if a daemon did. */
  async of(run: RunRef, node: Node, record: NodeRecord, isFromFile: boolean): Promise<StoredTracedFiles> {
    const { lost, shipped } = this.baseline;
    if (lost) return { found: undefined, found_blob: lost };
    // A mapped node may also have members that ran after the upgrade.
    const traced = await this.planner.dependencies.changes.tracedFilesOf(record);
    const known = this.byId.get(node.id);
    if (!known) return {};
    const assumed = withHashes(known.found, isFromFile ? undefined : shipped);
    // Only the files that are named after the partition count for it.
    const own = (await this.writtenSince(known)).filter((name) => namesPartition(name, run));
    const replaced = own.map((name): [string, TracedData] => [name, [replacedHash, 0]]);
    const found = withoutEmptyFields({
      ...assumed,
      ...traced,
      code: { ...traced?.code, ...assumed?.code },
      data: { ...traced?.data, ...Object.fromEntries(replaced), ...assumed?.data },
      objects: { ...traced?.objects, ...(await this.objectsOf(node, record, known)) },
    });
    return { found, found_blob: undefined };
  }

  private writtenSince(known: NodeFiles): Promise<string[]> {
    const { app, dirs, dependencies } = this.planner;
    return getOrCreate(this.written, known, async () => {
      const names: string[][] = [];
      for (const guess of known.guesses)
        names.push((await dependencies.changes.listed(guess)).map((file) => nameIn(guess.folder, file)));
      const written: string[] = [];
      for (const name of names.flat())
        if (await isWrittenSince(app.platform.disk, name, known, dirs)) written.push(name);
      return written;
    });
  }

  private async objectsOf(node: Node, record: NodeRecord, { at_ms }: NodeFiles): Promise<Hashes> {
    const objects: Record<string, string> = {};
    for (const url of node.params.operator === "object_exists" ? await this.urlsIn(record) : []) {
      const now = await this.planner.dependencies.changes.metadataOf(url);
      objects[url] = now && now.modifiedMs <= at_ms ? hashMetadata(now) : replacedHash;
    }
    return objects;
  }

  /** Returns the URLs in a sensor's output, which is their only record in format 1. */
  private async urlsIn(record: NodeRecord): Promise<string[]> {
    if (record.marked || record.status !== "succeeded") return [];
    const output = JSON.parse((await fullOutput(this.planner.app.records, record).catch(ignoreUnreadable)) ?? "[]");
    return [output].flat().flatMap((seen) => (URL.canParse(seen?.url) ? seen.url : []));
  }
}
