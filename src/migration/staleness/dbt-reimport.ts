// Keeps dbt results fresh across a new import. The first release's imports list whole YAML files and fewer
// macros in `reads`, so a new import names other paths although nothing was edited. While a result's old hashes still
// match the disk, the graph's baseline stores the new hashes that correspond to them.
import { splitEntryPath } from "../../core/dbt/entry-paths.js";
import type { Node } from "../../core/graph/graph.js";
import type { Hashes } from "../../core/records/records.js";
import type { RunRef } from "../../core/runs/task.js";
import { hashReads, readPatterns } from "../../core/staleness/declared-files.js";
import { pathOfName } from "../../core/staleness/file-names.js";
import { allNames, changedNames, digest } from "../../core/staleness/fingerprint.js";
import type { Planner } from "../../features/staleness/planner.js";
import type { StoredBaseline } from "./baseline.js";

const digestOf = (hashes: Hashes): string => digest(JSON.stringify(Object.entries(hashes).sort()));
const hasEntries = (paths: readonly string[]): boolean => paths.some((path) => splitEntryPath(path));

export interface ImportedResult {
  readonly node: Node;
  readonly run: RunRef;
  /** The hash of the definition that produced the result. */
  readonly definition: string;
  readonly reads: Hashes;
  /** The time after which an edit counts, for a file that has no hash in `reads`. */
  readonly sinceMs: number;
}

export class DbtReimport {
  /** The pairs that were looked for and are not in the baseline. A value is undefined if a file was edited. */
  private readonly found = new Map<string, Hashes | undefined>();

  constructor(
    private readonly planner: Planner,
    private readonly baseline: StoredBaseline,
  ) {}

  /** Returns the hashes, under the new import's paths, that are equivalent to those of an old import's result. */
  async equivalentHashes(result: ImportedResult): Promise<Hashes | undefined> {
    const { node, run, reads } = result;
    if (hasEntries(Object.keys(reads)) || !hasEntries(readPatterns(node, run, this.planner.dirs))) return undefined;
    const now = await this.planner.readsOf(node, run);
    if (!now || changedNames(reads, now).length === 0) return undefined;
    const key = `${node.id} ${digestOf(reads)}`;
    const stored = (await this.baseline.read()).reimported?.[key];
    if (!stored && !this.found.has(key)) this.found.set(key, (await this.isUnedited(result)) ? now : undefined);
    return stored ?? this.found.get(key);
  }

  /** Stores the new pairs in the baseline, so that later edits are compared by the new paths. */
  async save(): Promise<void> {
    const pairs = [...this.found].flatMap(([key, hashes]) => (hashes ? [[key, hashes] as const] : []));
    if (pairs.length === 0) return;
    await this.baseline.update((old) => ({ ...old, reimported: { ...Object.fromEntries(pairs), ...old.reimported } }));
    for (const [key] of pairs) this.found.delete(key);
  }

  /**
   * Returns the names of the files that the old result read, or undefined if any has changed. Where one hash covers
   * many files, their patterns come from the old definition.
   */
  private async unchangedFiles({ node, run, definition, reads }: ImportedResult): Promise<Set<string> | undefined> {
    const { app, graph, dirs, disk, dependencies } = this.planner;
    if (!Object.hasOwn(reads, allNames)) {
      for (const [name, hash] of Object.entries(reads))
        if ((await dependencies.changes.files.hashOf(name)) !== hash) return undefined;
      return new Set(Object.keys(reads));
    }
    const earlier = (await app.records.definitions.tryGet(definition))?.byId.get(node.id);
    const patterns = earlier ? readPatterns(earlier, run, dirs) : [];
    if (hasEntries(patterns)) return undefined;
    const now = await hashReads(disk, graph, patterns, dirs);
    return changedNames(reads, now).length === 0 ? new Set(await this.filesOf(patterns)) : undefined;
  }

  private async filesOf(patterns: readonly string[]): Promise<string[]> {
    const { disk, dirs } = this.planner;
    const names: string[] = [];
    for (const pattern of patterns)
      for (const name of Object.keys(await disk.hashes(pathOfName(".", dirs), pattern)))
        names.push(splitEntryPath(name)?.path ?? name);
    return names;
  }

  /** Checks that no file has changed. A file that only the new import names has no old hash, so its mtime decides. */
  private async isUnedited(result: ImportedResult): Promise<boolean> {
    const known = await this.unchangedFiles(result);
    if (!known) return false;
    const { disk, dirs } = this.planner;
    const names = await this.filesOf(readPatterns(result.node, result.run, dirs));
    return names.every(
      (name) => known.has(name) || (disk.stat(pathOfName(name, dirs))?.modifiedMs ?? 0) <= result.sinceMs,
    );
  }
}
