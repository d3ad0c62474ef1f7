// Checks whether anything that a result's task was seen to use has changed: files, objects or environment variables.

import type { Graph, Node } from "../../core/graph/graph.js";
import type {
  Baseline,
  Directories,
  Hashes,
  NodeBaseline,
  NodeRecord,
  TracedFiles,
} from "../../core/records/records.js";
import { fingerprintedEnv } from "../../core/staleness/environment.js";
import { isDataFile } from "../../core/staleness/file-kinds.js";
import { nameIn, namesPartition, pathOfName, shownName } from "../../core/staleness/file-names.js";
import type { NodeDependencies, StaleCause } from "../../core/staleness/staleness.js";
import { withHashes } from "../../core/staleness/traced-files.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { fullOutput } from "../../storage/records/trimmed-records.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import { someOf } from "../../util/text.js";
import type { AppContext } from "../context.js";
import { baselineOf } from "./baseline.js";
import { type FileChange, FileChanges } from "./file-changes.js";
import type { ResultInRun } from "./file-writers.js";
import { TaskEnvironment } from "./task-environment.js";

/** A result to judge. `isFromFile` is true if `freshet run` produced it, and false if a daemon did. */
export type JudgedResult = ResultInRun & { readonly isFromFile: boolean };

/** How many files a reason names. */
const namedMax = 3;

export class DependencyChecker {
  readonly changes: FileChanges;
  readonly environment: TaskEnvironment;
  private indexed: (Baseline & { readonly byNode: ReadonlyMap<string, NodeBaseline> }) | undefined;
  private readonly written = new Map<object, Promise<string[]>>();

  constructor(
    private readonly app: AppContext,
    private readonly graph: Graph,
    private readonly dirs: Directories,
  ) {
    this.changes = new FileChanges(app, graph, dirs);
    this.environment = new TaskEnvironment(app, graph, dirs);
  }

  /** Checks whether a result has anything for `check` to examine. Most have not. */
  needsCheck(node: Node, { fingerprint }: NodeRecord): boolean {
    if (!fingerprint) return false;
    const { format, found, found_blob, env, reach, helpers } = fingerprint;
    if (format === undefined || found_blob || env || (helpers && !reach)) return true;
    return (
      fingerprintedEnv(this.graph, node).length > 0 ||
      (found !== undefined && !this.changes.isKnownSame(found, this.graph))
    );
  }

  /** Fetches the metadata of the objects that these sensor results found, ahead of their checks. */
  async prefetch(records: readonly NodeRecord[]): Promise<void> {
    const urls: string[] = [];
    for (const record of records) {
      if (record.fingerprint?.format)
        urls.push(...Object.keys((await this.changes.tracedFilesOf(record))?.objects ?? {}));
      else urls.push(...(await this.urlsIn(record)));
    }
    await this.changes.prefetch(urls);
  }

  /** Returns the URLs in a sensor's output, which is their only record in the first release's format 1. */
  private async urlsIn(record: NodeRecord): Promise<string[]> {
    if (record.marked || record.status !== "succeeded") return [];
    const output = JSON.parse((await fullOutput(this.app.records, record).catch(ignoreUnreadable)) ?? "[]");
    return [output].flat().flatMap((seen) => (URL.canParse(seen?.url) ? seen.url : []));
  }

  async check(result: JudgedResult): Promise<Pick<NodeDependencies, "used" | "baseline">> {
    const { node, record } = result;
    const { format, reach, helpers } = record.fingerprint ?? {};
    const isOld = format === undefined;
    const baseline = isOld || (helpers && !reach) ? (await this.baseline()).byNode.get(node.name) : undefined;
    const found = await this.tracedBy(result);
    if (isOld ? (await this.baseline()).is_lost : record.fingerprint?.found_blob && !found)
      return { baseline, used: { kind: "data", reason: "the store has lost the list of the files that it used" } };
    const changes: FileChange[] = [];
    const finders = [found && this.changes.changesIn(result, found), isOld && this.sinceBaseline(result, baseline)];
    for (const each of finders) {
      for await (const change of each || []) if (changes.push(change) > namedMax) break;
    }
    const variable = changes.length === 0 && (await this.environment.changeIn(node, await this.envOf(node, record)));
    return { baseline, used: variable ? { kind: "env", reason: variable } : causeOf(changes) };
  }

  /** Returns a result's traced files. For a result in format 1 they come from the baseline. */
  async tracedBy({ node, record, isFromFile }: JudgedResult): Promise<TracedFiles | undefined> {
    const own = await this.changes.tracedFilesOf(record);
    if (own || record.fingerprint?.format !== undefined) return own;
    const { byNode, shipped } = await this.baseline();
    return withHashes(byNode.get(node.name)?.found, isFromFile ? undefined : shipped);
  }

  private async envOf(node: Node, { fingerprint }: NodeRecord): Promise<Hashes | undefined> {
    if (fingerprint?.format !== undefined) return fingerprint.env;
    const { env, published_env } = await this.baseline();
    const hashes = (this.environment.isPublished ? published_env : env) ?? {};
    return Object.fromEntries(
      fingerprintedEnv(this.graph, node).flatMap((name) => (name in hashes ? [[name, hashes[name] ?? ""]] : [])),
    );
  }

  private async baseline() {
    if (this.indexed) return this.indexed;
    const baseline = await baselineOf(this.app, this.graph, this.dirs);
    this.indexed = { ...baseline, byNode: new Map(baseline.nodes) };
    return this.indexed;
  }

  /** Yields the partition's own data that was written after the baseline, which has no hashes of such data. */
  private async *sinceBaseline(result: ResultInRun, baseline: NodeBaseline | undefined): AsyncGenerator<FileChange> {
    const { at_ms } = await this.baseline();
    const { node, record, run } = result;
    for (const guess of baseline?.guesses ?? []) {
      for (const name of await this.writtenSince(guess, at_ms))
        if (namesPartition(name, run)) yield* this.changes.ofOwnFile(result, name);
    }
    for (const url of node.params.operator === "object_exists" ? await this.urlsIn(record) : []) {
      const now = await this.changes.metadataOf(url);
      if (now && now.modifiedMs > at_ms) yield* this.changes.ofObject(result, url);
    }
  }

  private writtenSince(guess: NodeBaseline["guesses"][number], ms: number): Promise<string[]> {
    const isNew = (name: string): boolean =>
      (this.app.platform.disk.stat(pathOfName(name, this.dirs))?.modifiedMs ?? 0) > ms;
    return getOrCreate(this.written, guess, async () =>
      (await this.changes.listed(guess)).map((file) => nameIn(guess.folder, file)).filter(isNew),
    );
  }
}

function causeOf(changes: readonly FileChange[]): StaleCause | undefined {
  const [first] = changes;
  if (!first) return undefined;
  const names = [...new Set(changes.filter(({ how }) => how === first.how).map(({ name }) => shownName(name)))];
  const listed = names.length > namedMax ? `${names.slice(0, namedMax).join(", ")} and more` : someOf(names);
  const how = names.length > 1 ? first.how.replace("is ", "are ").replace("was ", "were ") : first.how;
  return {
    kind: first.isCode ? "code" : "data",
    reason: `${listed} ${how}`,
    isOfCode: changes.every(({ isCode, name }) => isCode && !isDataFile(name)),
  };
}
