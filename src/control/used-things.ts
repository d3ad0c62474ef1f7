// Checks whether anything that a result's task was seen to use has changed: files, objects or environment variables.
import { countedEnv } from "../model/environment.js";
import { holdsRows } from "../model/file-kinds.js";
import { isOwnPath, nameIn, pathOfName, shownName } from "../model/file-names.js";
import { withHashes } from "../model/found.js";
import type { Graph, Node } from "../model/graph.js";
import type { Baseline, Found, Hashes, NodeBaseline, NodeRecord, Places } from "../model/records.js";
import type { Cause, Surroundings } from "../model/staleness.js";
import { someOf } from "../model/text.js";
import { unlessUnreadable } from "../records/definitions.js";
import { wholeOutput } from "../records/outputs.js";
import { baselineOf } from "./baseline.js";
import type { Control } from "./control.js";
import { type FileChange, FoundChanges } from "./found-changes.js";
import { TaskEnvironment } from "./task-environment.js";
import type { Result } from "./writers.js";

type Seen = Pick<Surroundings, "used" | "baseline">;

/** A result to judge. `isFromFile` is true if `freshet run` produced it, and false if a daemon did. */
export type JudgedResult = Result & { readonly isFromFile: boolean };

interface Taken extends Baseline {
  readonly byNode: ReadonlyMap<string, NodeBaseline>;
}

/** How many files a reason names. */
const namedMax = 3;

export class UsedThings {
  readonly changes: FoundChanges;
  readonly environment: TaskEnvironment;
  private taken: Taken | undefined;
  private readonly written = new Map<object, Promise<string[]>>();

  constructor(
    private readonly control: Control,
    private readonly graph: Graph,
    private readonly places: Places,
  ) {
    this.changes = new FoundChanges(control, graph, places);
    this.environment = new TaskEnvironment(control, graph, places.isPublished === true);
  }

  /** Returns false if a result has nothing that needs checking, as most have not. */
  needsLook(node: Node, { fingerprint }: NodeRecord): boolean {
    if (!fingerprint) return false;
    const { format, found, found_blob, env, reach, helpers } = fingerprint;
    if (format === undefined || found_blob || env || (helpers && !reach)) return true;
    return (
      countedEnv(this.graph, node).length > 0 || (found !== undefined && !this.changes.isKnownSame(found, this.graph))
    );
  }

  /** Fetches the metadata of the objects that these sensor results found, ahead of their checks. */
  async lookAhead(records: readonly NodeRecord[]): Promise<void> {
    const urls: string[] = [];
    for (const record of records)
      urls.push(
        ...(record.fingerprint?.format
          ? Object.keys((await this.changes.foundOf(record))?.objects ?? {})
          : await this.urlsIn(record)),
      );
    await this.changes.lookAhead(urls);
  }

  /** Returns the URLs in a sensor's output. In format 1, only the output says what the sensor found. */
  private async urlsIn(record: NodeRecord): Promise<string[]> {
    if (record.marked || record.status !== "succeeded") return [];
    const output = JSON.parse((await wholeOutput(this.control.records, record).catch(unlessUnreadable)) ?? "[]");
    return [output].flat().flatMap((seen) => (URL.canParse(seen?.url) ? seen.url : []));
  }

  async lookAt(result: JudgedResult): Promise<Seen> {
    const { node, record } = result;
    const { format, reach, helpers } = record.fingerprint ?? {};
    const isOld = format === undefined;
    const baseline = isOld || (helpers && !reach) ? (await this.baseline()).byNode.get(node.name) : undefined;
    const found = await this.foundBy(result);
    if (isOld ? (await this.baseline()).is_lost : record.fingerprint?.found_blob && !found)
      return { baseline, used: { kind: "data", reason: "the store has lost the list of the files that it used" } };
    const changes: FileChange[] = [];
    for (const each of [found && this.changes.in(result, found), isOld && this.sinceBaseline(result, baseline)]) {
      for await (const change of each || []) if (changes.push(change) > namedMax) break;
    }
    const variable = changes.length === 0 && (await this.environment.changeIn(node, await this.envOf(node, record)));
    return { baseline, used: variable ? { kind: "env", reason: variable } : causeOf(changes) };
  }

  /** Returns a result's traced files. For a result in format 1 they come from the baseline. */
  async foundBy({ node, record, isFromFile }: JudgedResult): Promise<Found | undefined> {
    const own = await this.changes.foundOf(record);
    if (own || record.fingerprint?.format !== undefined) return own;
    const { byNode, shipped } = await this.baseline();
    return withHashes(byNode.get(node.name)?.found, isFromFile ? undefined : shipped);
  }

  private async envOf(node: Node, { fingerprint }: NodeRecord): Promise<Hashes | undefined> {
    if (fingerprint?.format !== undefined) return fingerprint.env;
    const { env, published_env } = await this.baseline();
    const hashes = (this.environment.isPublished ? published_env : env) ?? {};
    return Object.fromEntries(
      countedEnv(this.graph, node).flatMap((name) => (name in hashes ? [[name, hashes[name] ?? ""]] : [])),
    );
  }

  private async baseline(): Promise<Taken> {
    if (this.taken) return this.taken;
    const baseline = await baselineOf(this.control, this.graph, this.places);
    this.taken = { ...baseline, byNode: new Map(baseline.nodes) };
    return this.taken;
  }

  /** Yields the partition's own data that was written after the baseline, which has no hashes of such data. */
  private async *sinceBaseline(result: Result, baseline: NodeBaseline | undefined): AsyncGenerator<FileChange> {
    const { at_ms } = await this.baseline();
    const { node, record, run } = result;
    for (const guess of baseline?.guesses ?? []) {
      for (const name of await this.writtenSince(guess, at_ms))
        if (isOwnPath(name, run)) yield* this.changes.ofOwnFile(result, name);
    }
    for (const url of node.params.operator === "object_exists" ? await this.urlsIn(record) : []) {
      const now = await this.changes.look(url);
      if (now && now.modifiedMs > at_ms) yield* this.changes.ofObject(result, url);
    }
  }

  private writtenSince(guess: NodeBaseline["guesses"][number], ms: number): Promise<string[]> {
    const isNew = (name: string): boolean =>
      (this.control.world.disk.stat(pathOfName(name, this.places))?.modifiedMs ?? 0) > ms;
    const names =
      this.written.get(guess) ??
      this.changes.listed(guess).then((files) => files.map((file) => nameIn(guess.folder, file)).filter(isNew));
    this.written.set(guess, names);
    return names;
  }
}

function causeOf(changes: readonly FileChange[]): Cause | undefined {
  const [first] = changes;
  if (!first) return undefined;
  const names = [...new Set(changes.filter(({ how }) => how === first.how).map(({ name }) => shownName(name)))];
  const listed = names.length > namedMax ? `${names.slice(0, namedMax).join(", ")} and more` : someOf(names);
  const how = names.length > 1 ? first.how.replace("is ", "are ").replace("was ", "were ") : first.how;
  return {
    kind: first.isCode ? "code" : "data",
    reason: `${listed} ${how}`,
    isOfCode: changes.every(({ isCode, name }) => isCode && !holdsRows(name)),
  };
}
