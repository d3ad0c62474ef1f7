// Sorts the files in a task's trace into code, data and files that it wrote, and hashes the first two kinds.
import { basename, join } from "node:path";
import { partitionKeyOf } from "../partitions/partition-keys.js";
import type { Disk, FileStats } from "../platform.js";
import type { Directories, FolderListing, Hashes, TracedData, TracedFiles } from "../records/records.js";
import type { RunRef } from "../runs/task.js";
import { comparePathDate, hasDateInPath, isOtherPartition } from "./dated-paths.js";
import { isCodeFile, isSettingsFile } from "./file-kinds.js";
import { isIgnored, isInProject, isWithin, nameIn, namesPartition, originOf, recordedName } from "./file-names.js";
import { unknownHash } from "./fingerprint.js";
import type { FileAccess, Trace } from "./trace.js";
import { absentHash, countsWhenUntraced, withoutEmptyFields } from "./traced-files.js";

/** The size from which a file that an upstream wrote is not hashed. */
const largeBytes = 8 * 2 ** 20;
/** The most files to take from a folder. A larger one is taken for a data store, of which a program reads a part. */
const folderMax = 1000;
const skewMs = 5000;

interface TraceContext {
  readonly disk: Disk;
  readonly dirs: Directories;
  readonly run: Pick<RunRef, "partition" | "bounds">;
  /** The task's span. A file without a stamp counts as changed by the task if its time lies within. */
  readonly startedAtMs: number;
  readonly endedAtMs: number;
  shipped(): Promise<Hashes>;
  /** Checks whether an upstream wrote the file, in which case a large one need not be hashed. */
  isFromUpstream(name: string): Promise<boolean>;
}

/**
 * Checks that a file's time falls within a task. It is rounded down, as the clock is. A time well after the end comes
 * from an archive or another machine's clock.
 */
export const isDuringTask = (task: Pick<TraceContext, "startedAtMs" | "endedAtMs">, ms = 0): boolean =>
  Math.floor(ms) > task.startedAtMs && ms < task.endedAtMs + skewMs;

type Uses = Map<string, { uses: Set<FileAccess["use"]>; stamp: string | undefined }>;

interface Listed extends Pick<FileAccess, "path" | "reach" | "isAtLoad"> {
  readonly pattern: string;
}

class TraceResolver {
  private readonly files: Uses = new Map();
  /** The files that a command's text says it writes. */
  private readonly named = new Set<string>();
  private readonly listed = new Map<string, Listed>();
  private readonly guessed: Listed[] = [];

  constructor(
    private readonly context: TraceContext,
    private readonly trace: Trace,
  ) {}

  async resolve(): Promise<TracedFiles | undefined> {
    const { context, trace } = this;
    const { disk, dirs, run } = context;
    if (trace.accesses.length === 0 && !trace.unseen) return withoutEmptyFields({ objects: trace.objects });
    // Python and Node report real paths, and a link to the project may later lead to another release of it.
    const roots = [dirs.dir, dirs.work].map((root) => [disk.realPath(root), root] as const);
    // Guesses go last, since a guess is needed only if no observed file fits it.
    for (const access of trace.accesses.toSorted((a, b) => Number(a.use === "guess") - Number(b.use === "guess"))) {
      const [real = "", root = ""] = roots.find(([each]) => isWithin(each, access.path)) ?? [];
      await this.add(real === root ? access : { ...access, path: root + access.path.slice(real.length) });
    }
    if (trace.unseen) await this.addListed();
    const [code, data, wrote]: [Record<string, string>, Record<string, TracedData>, string[]] = [{}, {}, []];
    for (const [path, { uses, stamp }] of this.files) {
      const stats = disk.stat(path);
      if (stats?.isFolder) continue;
      const isSettings = isSettingsFile(path) && !hasDateInPath(recordedName(path, dirs));
      const isCode = uses.has("code") || isCodeFile(path) || isSettings;
      const name = recordedName(path, dirs, isCode);
      const hasChanged = stamp === undefined ? this.isNew(stats) : stamp !== (stats?.stamp ?? absentHash);
      // A program that could not be traced may have written what it seemed to read.
      const isOpen = trace.unseen === "all" || uses.has("named") || (uses.has("mentioned") && !uses.has("read"));
      const mayHaveWritten = stamp === absentHash || (!isCodeFile(path) && !uses.has("code") && isOpen);
      // A command's text names a file to write even in a branch that does not run.
      const isWritten = uses.has("write") && (hasChanged || !this.named.has(path) || uses.size === 1);
      if (isWritten || (stats && hasChanged && mayHaveWritten)) {
        if (stats) wrote.push(name);
      } else if (!stats) {
        if (uses.has("code") && !isCodeFile(path) && stamp === absentHash && isInProject(name)) code[name] = absentHash;
        else if (this.isAwaited(name, uses, stamp)) data[name] = [absentHash, 0];
      } else if (isCode) code[name] = hasChanged ? unknownHash : await this.hashUnchanged(path, stats);
      else if (stats.size < largeBytes || !(await context.isFromUpstream(name)))
        data[name] = [hasChanged ? unknownHash : await this.hashUnchanged(path, stats), stats.modifiedMs];
    }
    const { unseen, objects } = trace;
    if (unseen) {
      const written = new Set(wrote);
      for (const [name, hash] of Object.entries(await context.shipped()))
        if (countsWhenUntraced(name, unseen, run) && !written.has(name) && !Object.hasOwn(code, name)) {
          const hasChanged = dirs.origin === undefined && this.isNew(disk.stat(join(dirs.dir, name)));
          if (hasChanged && !isCodeFile(name)) wrote.push(name);
          else code[name] = hasChanged ? unknownHash : hash;
        }
    }
    return withoutEmptyFields({ code, data, lists: await this.listings(), wrote, objects, unseen });
  }

  private isNew = (stats: FileStats | undefined): boolean => isDuringTask(this.context, stats?.modifiedMs);

  private isOfOtherPartition(name: string): boolean {
    return isOtherPartition(comparePathDate(name, this.context.run.bounds));
  }

  /** Hashes a file, and checks that it did not change during the read. */
  private async hashUnchanged(path: string, { stamp }: FileStats): Promise<string> {
    const hash = await this.context.disk.hash(path);
    return hash !== undefined && this.context.disk.stat(path)?.stamp === stamp ? hash : unknownHash;
  }

  /**
   * Decides whether a missing file is recorded, so that its arrival makes the node stale. Most words of a command are
   * not files, and most files that a library looks for are not the project's.
   */
  private isAwaited(name: string, uses: ReadonlySet<string>, stamp: string | undefined): boolean {
    const isRead = uses.has("read") || uses.has("code");
    if (namesPartition(name, this.context.run)) return isRead || /\.[a-z]\w*$/i.test(name);
    return isRead && stamp === absentHash && isInProject(name) && !isCodeFile(name);
  }

  private async add({ path, use, pattern = "*", reach, stamp, isAtLoad }: FileAccess): Promise<void> {
    const { disk, dirs } = this.context;
    if (isIgnored(path, dirs)) return;
    if (use === "list") this.listed.set(`${path}\0${pattern}\0${reach}`, { path, pattern, reach, isAtLoad });
    else if (use === "guess") await this.addGuess(path, pattern);
    else if (use === "named" && disk.stat(path)?.isFolder) await this.addFolder(path);
    else {
      const known = this.files.get(path) ?? { uses: new Set(), stamp };
      if (use === "write" && stamp !== undefined) this.named.add(path);
      known.uses.add(use);
      known.stamp ??= stamp;
      this.files.set(path, known);
    }
  }

  private readonly wasSeenRead = (path: string): boolean => Boolean(this.files.get(path)?.uses.has("read"));

  /** Adds the files that a computed path may stand for: the partition's own, or all if their paths do not say. */
  private async addGuess(folder: string, pattern: string): Promise<void> {
    const { disk, dirs, run } = this.context;
    const paths = (await disk.match(folder, [pattern])).map((file) => join(folder, file));
    if (paths.some(this.wasSeenRead)) return;
    const filterByName = (test: (name: string) => boolean): string[] =>
      paths.filter((path) => test(recordedName(path, dirs)));
    const key = partitionKeyOf(run.partition);
    const own = filterByName((name) => namesPartition(name, run));
    const ofKey = filterByName((name) => key !== undefined && basename(name).includes(key));
    const undated = filterByName((name) => !hasDateInPath(name));
    const ownOfKey = own.filter((path) => ofKey.includes(path));
    const isNamedByDate = Boolean(run.bounds) || run.partition === "";
    const choices = [ownOfKey, own, ofKey.filter((path) => undated.includes(path)), isNamedByDate ? undated : paths];
    const likely = choices.find((some) => some.length > 0) ?? [];
    for (const path of likely.length <= folderMax || likely === own ? likely : [])
      await this.add({ path, use: "mentioned" });
    // Only a pattern with a fixed folder can detect that a new file has arrived.
    if (run.bounds && !pattern.startsWith("{") && undated.length === 0) this.guessed.push({ path: folder, pattern });
  }

  /** Adds the files that a task listed, because it may have read them untraced. */
  private async addListed(): Promise<void> {
    const { disk, dirs, run } = this.context;
    for (const { path: folder, pattern, reach } of this.listed.values()) {
      const paths = (await disk.match(folder, [pattern], reach)).map((file) => join(folder, file));
      if (paths.some(this.wasSeenRead)) continue;
      const own = paths.filter((path) => namesPartition(recordedName(path, dirs), run));
      const likely = own.length > 0 ? own : paths.filter((path) => !this.isOfOtherPartition(recordedName(path, dirs)));
      const isCode = (path: string): boolean => isCodeFile(path) && this.trace.unseen !== "all";
      for (const path of likely.length <= folderMax || likely === own ? likely : [])
        if (!isCode(path)) await this.add({ path, use: "mentioned" });
    }
  }

  /** Adds the files of a folder that a program was given, unless the program writes there or it holds the project. */
  private async addFolder(folder: string): Promise<void> {
    const { disk, dirs, run } = this.context;
    if ([dirs.dir, originOf(dirs), dirs.work].some((root) => isWithin(folder, root))) return;
    const name = recordedName(folder, dirs);
    if (!isInProject(name) && !namesPartition(name, run)) return;
    const files = (await disk.match(folder, ["**"])).flatMap((file) =>
      this.isOfOtherPartition(nameIn(name, file)) ? [] : join(folder, file),
    );
    if (files.length > folderMax && !namesPartition(name, run)) return;
    const written = files.filter((path) => this.isNew(disk.stat(path)));
    for (const path of written.length > 0 ? written : files) await this.add({ path, use: "named" });
    if (written.length === 0) await this.add({ path: folder, use: "list", pattern: "**" });
  }

  private async listings(): Promise<FolderListing[]> {
    const { disk, dirs } = this.context;
    const listings: FolderListing[] = [];
    for (const { path, pattern, reach, isAtLoad } of [...this.listed.values(), ...this.guessed]) {
      const folder = recordedName(path, dirs);
      // A batch comes here for each file and partition, and `join` is slow.
      const start = join(path, "/");
      const wasRead = (file: string): boolean => this.files.has(/^[./]/.test(file) ? join(path, file) : start + file);
      // Leave out other partitions' files, which never stop coming, and files that may be newer than the listing.
      const wasSeen = (file: string): boolean =>
        wasRead(file) ||
        (!this.isOfOtherPartition(nameIn(folder, file)) &&
          (this.trace.unseen !== undefined || !isDuringTask(this.context, disk.stat(join(path, file))?.changedMs)));
      const names = (await disk.match(path, [pattern], reach)).filter(wasSeen);
      const isCode = isAtLoad || isCodeFile(pattern) || names.some((file) => isCodeFile(file) && wasRead(file));
      listings.push({ folder, pattern, reach, names, is_code: isCode || undefined });
    }
    return listings;
  }
}

export const resolveTrace = (trace: Trace, context: TraceContext): Promise<TracedFiles | undefined> =>
  new TraceResolver(context, trace).resolve();
