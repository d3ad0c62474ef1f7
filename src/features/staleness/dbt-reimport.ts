// Keeps dbt results fresh across a new import. The first release's imports (format 1) list whole YAML files and fewer
// macros in `reads`, so a new import names other paths although nothing was edited. While a result's old hashes still
// match the disk, the graph's baseline stores the new hashes that correspond to them.
import { splitEntryPath } from "../../core/dbt/entry-paths.js";
import type { Graph, Node } from "../../core/graph/graph.js";
import type { Directories, Hashes, NodeRecord } from "../../core/records/records.js";
import type { RunRef } from "../../core/runs/task.js";
import { hashReads, readPatterns } from "../../core/staleness/declared-files.js";
import { pathOfName } from "../../core/staleness/file-names.js";
import { allNames, changedNames, digest } from "../../core/staleness/fingerprint.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import type { ProjectFiles } from "../../storage/records/traced-files.js";
import type { AppContext } from "../context.js";
import { baselineOf } from "./baseline.js";

const digestOf = (hashes: Hashes): string => digest(JSON.stringify(Object.entries(hashes).sort()));
const hasEntries = (paths: readonly string[]): boolean => paths.some((path) => splitEntryPath(path));

export interface ImportedResult {
  readonly node: Node;
  readonly record: NodeRecord;
  readonly run: RunRef;
  /** The hash of the run's definition. */
  readonly definition: string;
}

export class DbtReimport {
  /** The baseline's pairs of old and new hashes. A value is undefined where the old hashes no longer match. */
  private known: { readonly at_ms: number; readonly pairs: Map<string, Hashes | undefined> } | undefined;
  private unsaved: Record<string, Hashes> = {};

  constructor(
    private readonly app: AppContext,
    private readonly graph: Graph,
    private readonly dirs: Directories,
    private readonly files: ProjectFiles,
  ) {}

  /** Returns the hashes, under the new import's paths, that are equivalent to those of an old import's result. */
  async equivalentHashes(result: ImportedResult, now: Hashes | undefined): Promise<Hashes | undefined> {
    const { node, record } = result;
    const { reads: old, format } = record.fingerprint ?? {};
    if (!old || !now || changedNames(old, now).length === 0) return undefined;
    if (hasEntries(Object.keys(old)) || !hasEntries(readPatterns(node, result.run, this.dirs))) return undefined;
    if (!this.known) {
      const { at_ms, reimported } = await baselineOf(this.app, this.graph, this.dirs);
      this.known = { at_ms, pairs: new Map(Object.entries(reimported ?? {})) };
    }
    const { at_ms, pairs } = this.known;
    const key = `${node.name} ${format ?? 1} ${digestOf(old)}`;
    if (!pairs.has(key)) {
      const isSame = await this.isUnedited(result, old, format ? (record.started_at_ms ?? 0) : at_ms);
      pairs.set(key, isSame ? now : undefined);
      if (isSame) this.unsaved[key] = now;
    }
    return pairs.get(key);
  }

  /** Stores the new pairs in the baseline, so that later edits are compared by the new paths. */
  async save(): Promise<void> {
    const { unsaved } = this;
    this.unsaved = {};
    if (Object.keys(unsaved).length > 0) await baselineOf(this.app, this.graph, this.dirs, unsaved);
  }

  /**
   * Returns the names of the files that the old result read, or undefined if any has changed. Where one hash covers
   * many files, their patterns come from the old definition.
   */
  private async unchangedFiles(
    { node, run, definition }: ImportedResult,
    old: Hashes,
  ): Promise<Set<string> | undefined> {
    const { app, dirs } = this;
    if (!Object.hasOwn(old, allNames)) {
      for (const [name, hash] of Object.entries(old)) if ((await this.files.hashOf(name)) !== hash) return undefined;
      return new Set(Object.keys(old));
    }
    const earlier = (await app.records.definitions.get(definition).catch(ignoreUnreadable))?.byName.get(node.name);
    const patterns = earlier ? readPatterns(earlier, run, dirs) : [];
    if (hasEntries(patterns)) return undefined;
    const now = await hashReads(app.platform.disk, this.graph, patterns, dirs);
    return changedNames(old, now).length === 0 ? new Set(await this.filesOf(patterns)) : undefined;
  }

  private async filesOf(patterns: readonly string[]): Promise<string[]> {
    const names: string[] = [];
    for (const pattern of patterns)
      for (const name of Object.keys(await this.app.platform.disk.hashes(pathOfName(".", this.dirs), pattern)))
        names.push(splitEntryPath(name)?.path ?? name);
    return names;
  }

  /** Checks that no file has changed. A file that only the new import names has no old hash, so its mtime decides. */
  private async isUnedited(result: ImportedResult, old: Hashes, sinceMs: number): Promise<boolean> {
    const known = await this.unchangedFiles(result, old);
    if (!known) return false;
    const { disk } = this.app.platform;
    const names = await this.filesOf(readPatterns(result.node, result.run, this.dirs));
    return names.every(
      (name) => known.has(name) || (disk.stat(pathOfName(name, this.dirs))?.modifiedMs ?? 0) <= sinceMs,
    );
  }
}
