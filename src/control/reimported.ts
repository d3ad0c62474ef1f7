// Keeps dbt results fresh across a new import. Imports of format 1 list whole YAML files and fewer macros in `reads`,
// so a new import names other paths although nothing was edited. While a result's old hashes still match the disk, the
// graph's baseline stores the new hashes that correspond to them.
import { splitEntryPath } from "../model/entry-paths.js";
import { pathOfName } from "../model/file-names.js";
import { all, differences, digest } from "../model/fingerprint.js";
import { hashReads, readPatterns } from "../model/footprint.js";
import type { Graph, Node } from "../model/graph.js";
import type { Hashes, NodeRecord, Places } from "../model/records.js";
import type { RunRef } from "../model/task.js";
import { unlessUnreadable } from "../records/definitions.js";
import type { ProjectFiles } from "../records/found.js";
import { baselineOf } from "./baseline.js";
import type { Control } from "./control.js";

const sumOf = (hashes: Hashes): string => digest(JSON.stringify(Object.entries(hashes).sort()));
const hasEntries = (paths: readonly string[]): boolean => paths.some((path) => splitEntryPath(path));

/** A node's result, with the run that holds it. */
export interface Made {
  readonly node: Node;
  readonly record: NodeRecord;
  readonly run: RunRef;
  /** The hash of the run's definition. */
  readonly definition: string;
}

export class Reimported {
  /** The baseline's pairs of old and new hashes. A value is undefined where the old hashes no longer match. */
  private known: { readonly at_ms: number; readonly pairs: Map<string, Hashes | undefined> } | undefined;
  private unsaved: Record<string, Hashes> = {};

  constructor(
    private readonly control: Control,
    private readonly graph: Graph,
    private readonly places: Places,
    private readonly files: ProjectFiles,
  ) {}

  /** Returns the hashes, under the new import's paths, that are equivalent to those of an old import's result. */
  async readBy(made: Made, now: Hashes | undefined): Promise<Hashes | undefined> {
    const { node, record } = made;
    const { reads: old, format } = record.fingerprint ?? {};
    if (!old || !now || differences(old, now).length === 0) return undefined;
    if (hasEntries(Object.keys(old)) || !hasEntries(readPatterns(node, made.run, this.places))) return undefined;
    if (!this.known) {
      const { at_ms, reimported } = await baselineOf(this.control, this.graph, this.places);
      this.known = { at_ms, pairs: new Map(Object.entries(reimported ?? {})) };
    }
    const { at_ms, pairs } = this.known;
    const key = `${node.name} ${format ?? 1} ${sumOf(old)}`;
    if (!pairs.has(key)) {
      const isSame = await this.isUnedited(made, old, format ? (record.started_at_ms ?? 0) : at_ms);
      pairs.set(key, isSame ? now : undefined);
      if (isSame) this.unsaved[key] = now;
    }
    return pairs.get(key);
  }

  /** Stores the new pairs in the baseline, so that later edits are compared by the new paths. */
  async save(): Promise<void> {
    const { unsaved } = this;
    this.unsaved = {};
    if (Object.keys(unsaved).length > 0) await baselineOf(this.control, this.graph, this.places, unsaved);
  }

  /**
   * Returns the names of the files that the old result read, or undefined if any has changed. Where one hash covers
   * many files, their patterns come from the old definition.
   */
  private async unchangedFiles({ node, run, definition }: Made, old: Hashes): Promise<Set<string> | undefined> {
    const { control, places } = this;
    if (!Object.hasOwn(old, all)) {
      for (const [name, hash] of Object.entries(old)) if ((await this.files.hashOf(name)) !== hash) return undefined;
      return new Set(Object.keys(old));
    }
    const earlier = (await control.records.definitions.get(definition).catch(unlessUnreadable))?.byName.get(node.name);
    const patterns = earlier ? readPatterns(earlier, run, places) : [];
    if (hasEntries(patterns)) return undefined;
    const now = await hashReads(control.world.disk, this.graph, patterns, places);
    return differences(old, now).length === 0 ? new Set(await this.filesOf(patterns)) : undefined;
  }

  private async filesOf(patterns: readonly string[]): Promise<string[]> {
    const names: string[] = [];
    for (const pattern of patterns)
      for (const name of Object.keys(await this.control.world.disk.hashes(pathOfName(".", this.places), pattern)))
        names.push(splitEntryPath(name)?.path ?? name);
    return names;
  }

  /** Checks that no file has changed. A file that only the new import names has no old hash, so its mtime decides. */
  private async isUnedited(made: Made, old: Hashes, sinceMs: number): Promise<boolean> {
    const known = await this.unchangedFiles(made, old);
    if (!known) return false;
    const { disk } = this.control.world;
    const names = await this.filesOf(readPatterns(made.node, made.run, this.places));
    return names.every(
      (name) => known.has(name) || (disk.stat(pathOfName(name, this.places))?.modifiedMs ?? 0) <= sinceMs,
    );
  }
}
