// The files that a task turned out to use, as its result records them.
import { basename, dirname, isAbsolute, join, relative, resolve } from "node:path";
import { datingOf, isForeign } from "./dated-paths.js";
import { digest, inDoubt } from "./fingerprint.js";
import { safePartition } from "./ids.js";
import { keyOf, timeOf } from "./keyed.js";
import type { Found, FoundData, Hashes, Listing, Places } from "./records.js";
import type { RunRef } from "./task.js";
import { type Access, isCodeFile, isTableFile, type Trace, type Unseen, widerOf } from "./trace.js";
import type { Disk, FileStats, Sighting } from "./world.js";

/** In place of the hash of a file that was looked for and was not there. */
export const absent = "";
/** From this size on, reading a file for its hash is worth avoiding. */
const largeBytes = 8 * 2 ** 20;
/** A folder with more is a store of data, of which a program reads only some. */
const namedFolderMax = 1000;
const skewMs = 5000;
const inWork = "work:";

export const isWithin = (folder: string, path: string): boolean =>
  path === folder || path.startsWith(folder.endsWith("/") ? folder : `${folder}/`);

const originOf = ({ dir, origin = dir }: Places): string => origin;

/** A record names a file from the graph's folder or from `graph.work`, so that a checkout can move. */
export function nameOfPath(path: string, places: Places, isCode = false): string {
  const { dir, work, isRelocated } = places;
  const from = (folder: string): string => relative(folder, path).replace(/^$|^(?=work:)/, "./");
  if (isWithin(dir, path)) return from(dir);
  if (!isRelocated && isWithin(work, path)) return inWork + from(work);
  // Code often lies in a neighbouring folder of the same repository.
  const repository = dirname(dirname(originOf(places)));
  const isNear = (folder: string): boolean => dirname(dirname(folder)) !== "/" && isWithin(folder, path);
  const isNeighbour = !isWithin(originOf(places), path) && [repository, dirname(originOf(places))].some(isNear);
  return isCode && isNeighbour ? from(originOf(places)) : path;
}

export const pathOfName = (name: string, places: Places): string =>
  name.startsWith(inWork) ? resolve(places.work, name.slice(inWork.length)) : resolve(originOf(places), name);

export const shownName = (name: string): string => (name.startsWith(inWork) ? name.slice(inWork.length) : name);
export const isInProject = (name: string): boolean => !isAbsolute(name);
export const nameIn = (folder: string, file: string): string =>
  folder.endsWith("./") ? folder.slice(0, -2) + file : `${folder}/${file}`;

const installed = /\/(?:node_modules|(?:site|dist)-packages|__pycache__|\.git|\.freshet|\.?venv|\.\w+_cache)(?:\/|$)/;
/** Rotating a secret is no edit. */
const secret = /^(?:\.env(?:\..*)?|\.netrc|\.pgpass|.*\.(?:env|pem|key|creds)|freshet\.db.*)$/;
const system =
  /^\/(?:usr|etc|proc|sys|dev|lib\w*|s?bin|run|nix|snap|System|Library|private\/etc|opt\/homebrew)(?:\/|$)|\/\./;

function isIgnored(path: string, { dir, origin = dir, work }: Places): boolean {
  const folder = [dir, origin, work].find((each) => each !== "/" && isWithin(each, path));
  const inner = folder === undefined ? path : path.slice(folder.length);
  return installed.test(inner) || secret.test(basename(path)) || (folder === undefined && system.test(path));
}

/** Tells whether a path names the run's partition: its time, or the name or key of one that has no time. */
export function isOwnPath(name: string, { partition, bounds }: Pick<RunRef, "partition" | "bounds">): boolean {
  if (bounds) return datingOf(name, bounds) === "own";
  return [timeOf(partition), keyOf(partition), safePartition(partition)].some(
    (word) => word && word !== "none" && name.includes(word),
  );
}

/** The path of a `file:` URL. A lone % stands for itself, as folders' names do hold them. */
export const localPath = ({ pathname }: URL): string =>
  pathname.replace(/(?:%[\da-f]{2})+/gi, (escaped) => Buffer.from(escaped.replaceAll("%", ""), "hex").toString());

/** An object that was delivered anew has another mark, even with the same content, as a flag such as `_SUCCESS` has. */
export const markOfSighting = ({ modifiedMs, size, tag }: Sighting): string => digest(`${modifiedMs} ${size} ${tag}`);

/** Tells whether a shipped file counts for a task whose reads could not all be seen. */
export const countsWhenUnseen = (name: string, unseen: Unseen, run: Pick<RunRef, "bounds">): boolean =>
  (unseen === "all" || isTableFile(name)) && datingOf(name, run.bounds) === undefined;

export interface Search {
  readonly disk: Disk;
  readonly places: Places;
  readonly run: Pick<RunRef, "partition" | "bounds">;
  /** A file that has no stamp was changed during the task if its time lies between these. */
  readonly startedAtMs: number;
  readonly endedAtMs: number;
  /** The graph's shipped files. */
  shipped(): Promise<Hashes>;
  /** Tells whether an upstream wrote the file, which spares reading a large one. */
  isFromUpstream(name: string): Promise<boolean>;
}

type Uses = Map<string, { uses: Set<Access["use"]>; stamp: string | undefined }>;

class Finder {
  private readonly files: Uses = new Map();
  private readonly listed = new Map<string, readonly [folder: string, pattern: string, isAtLoad: boolean]>();

  constructor(
    private readonly search: Search,
    private readonly trace: Trace,
  ) {}

  async found(): Promise<Found | undefined> {
    const { search, trace } = this;
    for (const access of trace.accesses) await this.add(access);
    const [code, data, wrote]: [Record<string, string>, Record<string, FoundData>, string[]] = [{}, {}, []];
    for (const [path, { uses, stamp }] of this.files) {
      const stats = search.disk.stat(path);
      if (stats?.isFolder) continue;
      const isCode = uses.has("code") || isCodeFile(path);
      const name = nameOfPath(path, search.places, isCode);
      const hasChanged = stamp === undefined ? this.isNew(stats) : stamp !== (stats?.stamp ?? absent);
      // A program that could not be followed may have written what it was seen to read.
      const isOpen = trace.unseen === "all" || uses.has("named") || (uses.has("mentioned") && !uses.has("read"));
      const mayHaveWritten = stamp === absent || (!isCode && isOpen);
      if (uses.has("write") || (stats && hasChanged && mayHaveWritten)) {
        if (stats) wrote.push(name);
      } else if (!stats) {
        if (uses.has("code") && !isCodeFile(path) && stamp === absent && isInProject(name)) code[name] = absent;
        else if (this.isAwaited(name, uses, stamp)) data[name] = [absent, 0];
      } else if (isCode) code[name] = hasChanged ? inDoubt : await this.hashAsOf(path, stats);
      else if (stats.size < largeBytes || !(await search.isFromUpstream(name)))
        data[name] = [hasChanged ? inDoubt : await this.hashAsOf(path, stats), stats.modifiedMs];
    }
    const { unseen, objects } = trace;
    if (unseen) {
      const written = new Set(wrote);
      for (const [name, hash] of Object.entries(await search.shipped()))
        if (countsWhenUnseen(name, unseen, search.run) && !written.has(name))
          code[name] ??= this.hashBefore(name, hash);
    }
    return tidied({ code, data, lists: await this.listings(), wrote, objects, unseen });
  }

  /** A time that lies ahead, as an archive or another machine's clock can give, is none of the task's. */
  private isDuring = (ms = 0): boolean => ms > this.search.startedAtMs && ms < this.search.endedAtMs + skewMs;

  private isNew = (stats: FileStats | undefined): boolean => this.isDuring(stats?.modifiedMs);

  /** Reading a large file takes long enough for it to change. */
  private async hashAsOf(path: string, { stamp }: FileStats): Promise<string> {
    const hash = await this.search.disk.hash(path);
    return hash !== undefined && this.search.disk.stat(path)?.stamp === stamp ? hash : inDoubt;
  }

  private hashBefore(name: string, hash: string): string {
    const { disk, places } = this.search;
    return places.origin === undefined && this.isNew(disk.stat(join(places.dir, name))) ? inDoubt : hash;
  }

  /** Most of what a command names is no file, and most of what a library looks for is not the project's. */
  private isAwaited(name: string, uses: ReadonlySet<string>, stamp: string | undefined): boolean {
    const isRead = uses.has("read") || uses.has("code");
    if (isOwnPath(name, this.search.run)) return isRead || /\.[a-z]\w*$/i.test(name);
    return isRead && stamp === absent && isInProject(name) && !isCodeFile(name);
  }

  private async add({ path, use, pattern = "*", stamp, isAtLoad }: Access): Promise<void> {
    const { disk, places, run } = this.search;
    if (isIgnored(path, places)) return;
    if (use === "list") this.listed.set(`${path}\0${pattern}`, [path, pattern, isAtLoad === true]);
    else if (use === "guess") {
      for (const file of await disk.match(path, [pattern]))
        if (isOwnPath(nameOfPath(join(path, file), places), run))
          await this.add({ path: join(path, file), use: "mentioned" });
    } else if (use === "named" && disk.stat(path)?.isFolder) await this.addFolder(path);
    else {
      const known = this.files.get(path) ?? { uses: new Set(), stamp };
      known.uses.add(use);
      known.stamp ??= stamp;
      this.files.set(path, known);
    }
  }

  /** A folder that a program is given counts with its files, unless the program writes there or it holds the project. */
  private async addFolder(folder: string): Promise<void> {
    const { disk, places, run } = this.search;
    if ([places.dir, originOf(places), places.work].some((root) => isWithin(folder, root))) return;
    const name = nameOfPath(folder, places);
    if (!isInProject(name) && !isOwnPath(name, run)) return;
    const files = (await disk.match(folder, ["**"])).flatMap((file) =>
      isForeign(datingOf(nameIn(name, file), run.bounds)) ? [] : join(folder, file),
    );
    if (files.length > namedFolderMax && !isOwnPath(name, run)) return;
    const written = files.filter((path) => this.isNew(disk.stat(path)));
    for (const path of written.length > 0 ? written : files) await this.add({ path, use: "named" });
    if (written.length === 0) await this.add({ path: folder, use: "list", pattern: "**" });
  }

  private async listings(): Promise<Listing[]> {
    const { disk, places, run } = this.search;
    const listings: Listing[] = [];
    for (const [path, pattern, isAtLoad] of this.listed.values()) {
      const folder = nameOfPath(path, places);
      // Left out are other partitions' files, of which there is no end, and those that may have come after the listing.
      const wasSeen = (file: string): boolean =>
        this.files.has(join(path, file)) ||
        (!isForeign(datingOf(nameIn(folder, file), run.bounds)) &&
          (this.trace.unseen !== undefined || !this.isDuring(disk.stat(join(path, file))?.changedMs)));
      const names = (await disk.match(path, [pattern])).filter(wasSeen);
      const wasRead = (file: string): boolean => this.files.has(join(path, file));
      const isCode =
        isAtLoad || /\.\w+$/.test(pattern)
          ? isAtLoad || isCodeFile(pattern)
          : names.some((file) => isCodeFile(file) && wasRead(file));
      listings.push({ folder, pattern, names, is_code: isCode || undefined });
    }
    return listings;
  }
}

/** Leaves out what is empty. */
export function tidied(found: Found): Found | undefined {
  const filled = Object.entries(found).filter(([, value]) => Object.keys(value ?? {}).length > 0);
  return filled.length > 0 ? Object.fromEntries(filled) : undefined;
}

/** Undefined if the task used no file that can count. */
export const foundIn = (trace: Trace, search: Search): Promise<Found | undefined> => new Finder(search, trace).found();

/** What the members of a mapped node found together. A file that two saw differently is in doubt. */
export function joinFound(all: Iterable<Found>): Found | undefined {
  const [code, objects, data]: [Record<string, string>, Record<string, string>, Record<string, FoundData>] = [
    {},
    {},
    {},
  ];
  const [lists, wrote] = [new Map<string, Listing>(), new Set<string>()];
  let unseen: Unseen | undefined;
  const agreed = (known: string | undefined, hash: string): string => ((known ?? hash) === hash ? hash : inDoubt);
  for (const found of all) {
    for (const [name, hash] of Object.entries(found.code ?? {})) code[name] = agreed(code[name], hash);
    for (const [url, mark] of Object.entries(found.objects ?? {})) objects[url] = agreed(objects[url], mark);
    for (const [name, [hash, ms]] of Object.entries(found.data ?? {})) data[name] = [agreed(data[name]?.[0], hash), ms];
    for (const listing of found.lists ?? []) lists.set(`${listing.folder}\0${listing.pattern}`, listing);
    for (const name of found.wrote ?? []) wrote.add(name);
    unseen = widerOf(unseen, found.unseen);
  }
  for (const name of wrote) for (const read of [code, data]) delete read[name];
  return tidied({ code, data, lists: [...lists.values()], wrote: [...wrote], objects, unseen });
}

/** Gives `found` with other hashes for the files that `hashes` has. */
export function withHashes(found: Found | undefined, hashes: Hashes | undefined): Found | undefined {
  if (!found || !hashes) return found;
  const hashOf = (name: string): string | undefined => (Object.hasOwn(hashes, name) ? hashes[name] : undefined);
  const code = Object.entries(found.code ?? {}).map(([name, hash]) => [name, hashOf(name) ?? hash]);
  const data = Object.entries(found.data ?? {}).map(([name, [hash, ms]]) => [name, [hashOf(name) ?? hash, ms]]);
  return { ...found, code: Object.fromEntries(code), data: Object.fromEntries(data) };
}
