// Finds which of a result's traced files have changed in a way that makes the result stale.
import { extname, isAbsolute } from "node:path";
import { datingOf, isForeign } from "../model/dated-paths.js";
import { isCodeFile } from "../model/file-kinds.js";
import { localPath, nameIn, nameOfPath, pathOfName, shownName } from "../model/file-names.js";
import { inDoubt } from "../model/fingerprint.js";
import { absent, countsWhenUnseen, markOfSighting, sightingOfValue, stateKeyNamed } from "../model/found.js";
import type { Graph, Node } from "../model/graph.js";
import { timeOf } from "../model/keyed.js";
import type { Found, Listing, Places } from "../model/records.js";
import type { Sighting } from "../model/world.js";
import { unlessUnreadable } from "../records/definitions.js";
import { loadFound, ProjectFiles } from "../records/found.js";
import type { Work } from "../records/source-parts.js";
import { DeniedError } from "../store/store.js";
import type { Control } from "./control.js";
import { Neighbours } from "./neighbours.js";
import { type Result, Writers } from "./writers.js";

export interface FileChange {
  readonly name: string;
  /** True for code or settings, and false for data. */
  readonly isCode: boolean;
  readonly how: "changed" | "is gone" | "is new" | "was delivered again" | "changed while the task ran";
}

/** Checks whether the node's traced files in another partition include the same path. */
type Shares = (found: Found) => boolean;

const looksAtOnce = 16;

export class FoundChanges {
  readonly files: ProjectFiles;
  private readonly writers: Writers;
  private readonly neighbours: Neighbours;
  private readonly blobs = new Map<string, Promise<Found | undefined>>();
  private readonly matches = new Map<string, Promise<string[]>>();
  private readonly sightings = new Map<string, Promise<Sighting | undefined>>();
  private readonly tracked = new Map<string, Promise<boolean>>();
  /** The latest time among the partitions that are being run together with the judged ones. */
  latestAsked = "";

  constructor(
    private readonly control: Control,
    graph: Graph,
    private readonly places: Places,
  ) {
    this.files = new ProjectFiles(control.world.disk, control.records.definitions, graph, places);
    this.writers = new Writers(control.world.disk, graph, places, this.foundOf);
    this.neighbours = new Neighbours(control, graph, this.foundOf);
  }

  readonly foundOf = async (record: Work | undefined): Promise<Found | undefined> => {
    const blob = record?.fingerprint?.found_blob;
    if (!blob) return record?.fingerprint?.found;
    // The cache goes by the content hash that ends the blob's name, since many partitions have the same list.
    const hash = blob.slice(blob.lastIndexOf("/"));
    const found =
      this.blobs.get(hash) ?? loadFound(this.control.records.blobs, record.fingerprint).catch(unlessUnreadable);
    if (this.blobs.size > 1000) this.blobs.clear();
    this.blobs.set(hash, found);
    // A lost list is not cached, since another run's copy may be intact.
    if (!(await found)) this.blobs.delete(hash);
    return found;
  };

  /** Returns true if the hashes that are already known show that nothing has changed. It reads no file. */
  isKnownSame({ code, data, lists, objects, unseen }: Found, graph: Graph): boolean {
    if (lists || objects || (unseen && graph.files.length > 0)) return false;
    for (const name in code) if (this.files.knownHashOf(name) !== code[name]) return false;
    for (const name in data) if (this.files.knownHashOf(name) !== data[name]?.[0]) return false;
    return true;
  }

  /** Fetches the metadata of many objects in parallel, since a bucket answers slowly. */
  async lookAhead(urls: readonly string[]): Promise<void> {
    for (let at = 0; at < urls.length; at += looksAtOnce)
      await Promise.all(urls.slice(at, at + looksAtOnce).map(this.look));
  }

  readonly look = (url: string): Promise<Sighting | undefined> => {
    const sighting = this.sightings.get(url) ?? this.lookAnew(url);
    this.sightings.set(url, sighting);
    return sighting;
  };

  private async lookAnew(url: string): Promise<Sighting | undefined> {
    const [{ world, records }, place] = [this.control, stateKeyNamed(url)];
    if (!place) return world.look?.(url);
    try {
      const entry = await records.stateBucket(place.bucket).get(place.key);
      return entry && sightingOfValue(entry.value);
    } catch (error) {
      if (!(error instanceof DeniedError)) throw error;
      return undefined;
    }
  }

  /** Yields the changes that make a result stale, code first. */
  async *in(result: Result, found: Found): AsyncGenerator<FileChange> {
    const { files, writers } = this;
    for (const [name, hash] of Object.entries(found.code ?? {})) {
      const now = await files.hashOf(name);
      if (now === hash || found.earlier?.[name]?.includes(now) || (now === absent && !this.canReach(name, result)))
        continue;
      if (!(await writers.cover(result, name))) yield { name, isCode: true, how: howOf(hash, now) };
    }
    for (const name of found.unseen ? Object.keys(await files.shipped()) : []) {
      if (!found.unseen || !countsWhenUnseen(name, found.unseen, result.run) || has(found, name)) continue;
      if (!(await writers.cover(result, name))) yield { name, isCode: true, how: "is new" };
    }
    for (const [name, [hash, modifiedMs]] of Object.entries(found.data ?? {})) {
      const now = await files.hashOf(name);
      if (now === hash || found.earlier?.[name]?.includes(now)) continue;
      const isCode = await this.isSettings(name);
      // A data file that is gone was probably archived, which makes nothing stale.
      if (now === absent && !(isCode && datingOf(name, result.run.bounds) === undefined)) continue;
      if (await this.counts(result, name, isCode, (other) => has(other, name), modifiedMs))
        yield { name, isCode, how: howOf(hash, now) };
    }
    for (const listing of found.lists ?? []) yield* this.inListing(result, found, listing);
    for (const [url, mark] of Object.entries(found.objects ?? {})) {
      const now = await this.look(url);
      if (now && markOfSighting(now) !== mark) yield* this.ofObject(result, url);
    }
  }

  /** Yields the change for an object that was delivered again, if it counts. */
  async *ofObject(result: Result, url: string): AsyncGenerator<FileChange> {
    const name = url.startsWith("file:") ? nameOfPath(localPath(new URL(url)), this.places) : url;
    const shares: Shares = ({ objects = {} }) => Object.hasOwn(objects, url);
    if (await this.counts(result, name, false, shares)) yield { name, isCode: false, how: "was delivered again" };
  }

  /** Yields the change for a partition's own file, unless the graph itself writes that file. */
  async *ofOwnFile(result: Result, name: string): AsyncGenerator<FileChange> {
    if (!(await this.writers.cover(result, name))) yield { name, isCode: false, how: "changed" };
  }

  /** Checks whether the graph ships a file or git tracks it. Such a file is code or settings, whatever its name. */
  async isSettings(name: string): Promise<boolean> {
    if (Object.hasOwn(await this.files.shipped(), name)) return true;
    const isTracked = this.tracked.get(name) ?? this.control.world.disk.isTracked(pathOfName(name, this.places));
    this.tracked.set(name, isTracked);
    return isTracked;
  }

  /** Returns the files that a listing would find now. */
  listed({ folder, pattern }: Pick<Listing, "folder" | "pattern">): Promise<string[]> {
    const matches = this.matches.get(`${folder}\0${pattern}`) ?? this.list(folder, pattern);
    this.matches.set(`${folder}\0${pattern}`, matches);
    return matches;
  }

  private async list(folder: string, pattern: string): Promise<string[]> {
    const { disk } = this.control.world;
    const prefix = nameIn(folder, "");
    const copies = this.files.isCopied ? Object.keys(await this.files.shipped()) : [];
    const inner = copies.flatMap((name) => (name.startsWith(prefix) ? name.slice(prefix.length) : []));
    const shipped = inner.length > 0 ? inner.filter(disk.matcher(pattern)) : [];
    return shipped.length > 0 ? shipped : disk.match(pathOfName(folder, this.places), [pattern]);
  }

  /** Checks that a missing code file's root folder exists here. Only then does the file count as gone. */
  private canReach(name: string, { run }: Result): boolean {
    if (isAbsolute(name) || datingOf(name, run.bounds) === "own") return false;
    const root = name === shownName(name) ? pathOfName(".", this.places) : this.places.work;
    return this.control.world.disk.stat(root) !== undefined;
  }

  private async *inListing(result: Result, found: Found, listing: Listing): AsyncGenerator<FileChange> {
    const { folder, pattern, names, is_code } = listing;
    const { bounds } = result.run;
    const known = new Set(names);
    const read = names.map((file) => nameIn(folder, file)).filter((name) => has(found, name));
    const endings = new Set(read.map((name) => extname(name)));
    const takesOthers = read.some((name) => isForeign(datingOf(name, bounds)));
    // An example is `export_*.csv`, where each night's file replaces the one before.
    const takesAny = takesOthers && !read.some((name) => datingOf(name, bounds) === "own");
    const shares: Shares = ({ lists = [] }) =>
      lists.some((other) => other.folder === folder && other.pattern === pattern);
    for (const file of await this.listed(listing)) {
      // A task that read only some file types in the folder has no use for a new type.
      if (known.has(file) || (endings.size > 0 && extname(pattern) === "" && !endings.has(extname(file)))) continue;
      const name = nameIn(folder, file);
      const dating = datingOf(name, bounds);
      if (isForeign(dating) && !(takesOthers && this.hasArrived(result, name, takesAny))) continue;
      const isCode = !dating && (is_code || (!isCodeFile(name) && read.length > 0 && (await this.isSettings(name))));
      if (await this.counts(result, name, isCode, shares)) yield { name, isCode, how: "is new" };
    }
  }

  /** Checks whether an earlier partition's file, or with `orLater` any file, has arrived since the task began. */
  private hasArrived({ run, record }: Result, name: string, orLater: boolean): boolean {
    const stats = this.control.world.disk.stat(pathOfName(name, this.places));
    return (
      (orLater || datingOf(name, run.bounds, 0) !== "later") && (stats?.changedMs ?? 0) > (record.started_at_ms ?? 0)
    );
  }

  private async counts(
    result: Result,
    name: string,
    isCode: boolean,
    shares: Shares,
    readAsOfMs?: number,
  ): Promise<boolean> {
    const { node, run } = result;
    const dating = datingOf(name, run.bounds);
    const isOwn = !run.bounds || dating === "own" || dating === "recent";
    const use = isOwn ? "own" : await this.useAround(node, run.partition, name, isCode ? () => false : shares);
    if (use === "written") return false;
    if (use === "shared" && !isCode) {
      const time = timeOf(run.partition);
      if (time < this.latestAsked || time < (await this.neighbours.newestTime())) return false;
    }
    return !(await this.writers.cover(result, name, isCode ? undefined : (readAsOfMs ?? 0)));
  }

  /** Classifies an undated path. It is the partition's own if the node has run for others and used it in none. */
  private async useAround(
    node: Node,
    partition: string,
    name: string,
    shares: Shares,
  ): Promise<"own" | "shared" | "written"> {
    let use: "own" | "shared" = "shared";
    for await (const other of this.neighbours.of(node, partition)) {
      if (other.wrote?.includes(name)) return "written";
      if (shares(other)) return "shared";
      use = "own";
    }
    return use;
  }
}

const has = ({ code = {}, data = {} }: Found, name: string): boolean =>
  Object.hasOwn(code, name) || Object.hasOwn(data, name);

function howOf(before: string, now: string): FileChange["how"] {
  if (now === absent) return "is gone";
  return before === absent ? "is new" : before === inDoubt ? "changed while the task ran" : "changed";
}
