// Decides the ids of a definition that a store has not seen: from `renamed_from`, from the names that the store
// remembers, and from the graph's earlier definitions.

import { assetIdOf, assetsOf, type Graph, type Node, nodeProducing } from "../../core/graph/graph.js";
import { followsLatest } from "../../core/partitions/windows.js";
import { keyPatterns, storeKeys } from "../../core/records/store-keys.js";
import type { NameTable } from "../../core/renames/name-table.js";
import { assetRenamesOf, nodeRenameOf, type Rename } from "../../core/renames/renamed-from.js";
import { lastDefinition } from "../../engine/sources/producers.js";
import type { Records } from "../../storage/records/records.js";
import { listTrimmed } from "../../storage/records/trimmed-records.js";
import { mapConcurrently } from "../../util/async/map-concurrently.js";
import { groupBy } from "../../util/collections/get-or-create.js";
import { UserError } from "../../util/errors.js";
import { clauses, didYouMean, plural, quote } from "../../util/text.js";
import { followedAssets, publishedFollowers } from "../publishing/followed-assets.js";
import type { Assignment, BindOptions } from "./bind.js";
import { IdAssigner } from "./id-assigner.js";

export interface AssignContext extends BindOptions {
  readonly records: Records;
  readonly nodeNames: NameTable;
  readonly assetNames: NameTable;
  /** The hashes of the graph's latest definitions. */
  readonly recent: readonly string[];
}

const warningsMax = 5;
const takeHint = "--take-assets on run, publish or dev";

const lineOf = ({ node, old }: Rename): string => `${node.name} ${old}`;
const assetsKey = (ids: readonly string[]): string => ids.toSorted().join();

class Assigning {
  private readonly nodes: IdAssigner;
  private readonly assets: IdAssigner;
  private readonly warnings: string[] = [];
  /** The lines that name something that the store knows. */
  private readonly matched = new Set<string>();

  constructor(
    private readonly context: AssignContext,
    private readonly graph: Graph,
    /** The graph's earlier definitions, latest first. */
    private readonly earlier: readonly Graph[],
  ) {
    this.nodes = new IdAssigner(context.nodeNames);
    this.assets = new IdAssigner(context.assetNames);
  }

  async assign(): Promise<Assignment> {
    const { graph, nodes, assets } = this;
    const nodeRenames = graph.nodes.flatMap((node) => nodeRenameOf(node) ?? []);
    const assetRenames = await this.renameAssets(graph.nodes.flatMap(assetRenamesOf));
    await assets.assignRest(assetsOf(graph), (name, id) => this.mayResumeAsset(name, id));
    this.checkOwnSources();
    await this.warnOfRedirected();

    await this.followAssets();
    await this.renameNodes(nodeRenames);
    this.followChecks();
    await this.followSources();
    await nodes.assignRest(
      [...graph.nodes, ...graph.sources].map(({ name }) => name),
      async () => true,
    );

    this.warnOfUnmatched([...assetRenames, ...nodeRenames]);
    const more = this.warnings.splice(warningsMax).length;
    const formerOf = (ids: IdAssigner, renames: readonly Rename[]) =>
      renames.map(({ name, old }) => [old, ids.idOf(name) as string] as const);
    return {
      ids: { nodes: nodes.differing, assets: assets.differing },
      former: { nodes: formerOf(nodes, nodeRenames), assets: formerOf(assets, assetRenames) },
      warnings: this.warnings.concat(more > 0 ? `${graph.name} has ${plural(more, "more such warning")}` : []),
    };
  }

  private async ownerOf(id: string): Promise<string | undefined> {
    return (await this.context.records.owners.read(storeKeys.owner(id)))?.graph;
  }

  private async newestResult(pattern: string) {
    return (await listTrimmed(this.context.records, { pattern, reverse: true, limit: 1 }))[0]?.value;
  }

  private async taskHasResults(id: string): Promise<boolean> {
    const pattern = storeKeys.record({ graph: this.graph.name, partition: "*" }, { id, assetId: undefined });
    return (await this.newestResult(pattern)) !== undefined;
  }

  private isEarlierNode(name: string): boolean {
    return this.nodes.table.hasName(name) || this.earlier.some(({ byName }) => byName.has(name));
  }

  /** Refuses a rename that needs consent, unless that was given. @throws UserError */
  private needConsent(problem: string, hint: string): void {
    if (this.context.takeAssets) return;
    const message = `${this.graph.name}: ${problem}; remove "renamed_from", or ${hint} with ${takeHint}`;
    if (!this.context.isPreview) throw new UserError(message);
    this.warnings.push(message);
  }

  private checkReplaces(kind: "asset" | "node", { name, old }: Rename): void {
    this.needConsent(
      `the ${kind} ${quote(name)} has results of its own, which those of ${quote(old)} would replace`,
      "replace them",
    );
  }

  /** Returns the id that an old name stands for, unless it now belongs to something that keeps its present name. */
  private idOfOld(ids: IdAssigner, old: string, isInUse: (name: string) => boolean): string | undefined {
    const id = ids.table.idOf(old);
    const present = ids.table.nameOf(id);
    return present !== undefined && present !== old && isInUse(present) ? undefined : id;
  }

  /** Applies the renames of assets. Returns them, without those that turned out to be about the node only. */
  private async renameAssets(renames: readonly Rename[]): Promise<Rename[]> {
    const { graph, assets } = this;
    const isInUse = (name: string): boolean => nodeProducing(graph, name) !== undefined;
    const found = await mapConcurrently(renames, async (rename) => {
      const { name, old } = rename;
      if (assets.isApplied(name, old)) return { rename, isApplied: true };
      const id = this.idOfOld(assets, old, isInUse);
      const owner = id && (await this.ownerOf(id));
      const isKnown = id && (owner || (await this.newestResult(keyPatterns.asset(id))));
      return isKnown ? { rename, id, owner } : { rename };
    });
    const [kept, applied]: [Rename[], Rename[]] = [[], []];
    for (const { rename, isApplied, id, owner } of found) {
      const { node, name, old } = rename;
      const isForeign = owner !== undefined && owner !== graph.name;
      const isOfNodeOnly = rename.isShared && node.name !== name && (isForeign || isInUse(old) || !id);
      if (isOfNodeOnly && !isApplied && this.isEarlierNode(old)) continue;
      kept.push(rename);
      if (isApplied || id) this.matched.add(lineOf(rename));
      if (isForeign) this.needConsent(`the asset ${quote(old)} belongs to the graph ${quote(owner)}`, "move it");
      if (assets.offer(name, id)) applied.push(rename);
    }
    await mapConcurrently(applied, async (rename) => {
      const id = assets.holderOf(rename.name);
      if (id === undefined || assets.isTaken(id)) return;
      const owner = await this.ownerOf(id);
      if (owner !== undefined && owner !== graph.name)
        throw new UserError(
          `${graph.name}: the asset ${quote(rename.old)} cannot be renamed to ${quote(rename.name)}, which belongs to the graph ${quote(owner)}; choose another name, or rename that asset first`,
        );
      if (await this.newestResult(keyPatterns.asset(id))) this.checkReplaces("asset", rename);
    });
    return kept;
  }

  /** Checks whether a former name means the asset that had it. In another graph it is the name of a new asset. */
  private async mayResumeAsset(name: string, id: string): Promise<boolean> {
    if (this.earlier.some((graph) => nodeProducing(graph, name) && assetIdOf(graph, name) === id)) return true;
    return ((await this.ownerOf(id)) ?? this.graph.name) === this.graph.name;
  }

  /** Refuses a source that names one of the graph's own assets by a former name, which validation cannot know. */
  private checkOwnSources(): void {
    const { graph, assets } = this;
    const listed = graph.keying && "from" in graph.keying ? graph.keying.from : [];
    for (const asset of graph.sources.flatMap(({ asset, isOwn }) => (isOwn ? [] : asset)).concat(listed)) {
      const id = assets.table.idOf(asset);
      const own = assets.isTaken(id) && assetsOf(graph).find((name) => assets.idOf(name) === id);
      if (own)
        throw new UserError(
          `${graph.name} reads ${quote(asset)}, which is its own asset ${quote(own)}; write the new name there too`,
        );
    }
  }

  /** Warns of the published graphs that read an asset by a name which is about to stand for another one. */
  private async warnOfRedirected(): Promise<void> {
    const { graph, assets, context } = this;
    const moved = new Set(assetsOf(graph).filter((name) => assets.idOf(name) !== assets.table.idOf(name)));
    for (const follower of moved.size > 0 ? await publishedFollowers(context) : []) {
      for (const name of follower.name === graph.name ? [] : followedAssets(follower)) {
        if (moved.has(name) && (await this.ownerOf(assets.table.idOf(name))))
          this.warnings.push(
            `${follower.name} reads ${quote(name)}, which now names another asset; to keep reading the earlier one, give ${follower.name} its new name`,
          );
      }
    }
  }

  /** Gives a node the id of the earlier node that produced the same assets, since their results name that node. */
  private async followAssets(): Promise<void> {
    const { graph, nodes, assets } = this;
    const idsOf = (node: Node): string[] => node.assets.map((asset) => assets.idOf(asset) as string);
    let open = graph.nodes.filter((node) => node.assets.length > 0);
    for (const before of this.earlier) {
      const producers = new Map(before.nodes.map((node) => [assetsKey(node.assetIds), node.id]));
      open = open.filter((node) => !nodes.offer(node.name, producers.get(assetsKey(idsOf(node)))));
    }
    // The line may have been added late, when no recent definition has the asset any more.
    const late = this.earlier.length === 0 ? [] : open.filter(({ renamedFrom }) => renamedFrom !== undefined);
    const results = await mapConcurrently(late, (node) => this.newestResult(keyPatterns.asset(idsOf(node)[0] ?? "")));
    for (const [at, node] of late.entries()) {
      const id = results[at]?.node;
      if (id !== undefined && !graph.byName.has(nodes.table.nameOf(id) ?? "")) nodes.offer(node.name, id);
    }
  }

  private async renameNodes(renames: readonly Rename[]): Promise<void> {
    const { graph, nodes } = this;
    const applied: Rename[] = [];
    for (const rename of this.earlier.length > 0 || !nodes.table.isEmpty ? renames : []) {
      const { node, name, old } = rename;
      const given = nodes.idOf(name);
      if (given !== undefined || nodes.isApplied(name, old)) {
        if (given === undefined || this.isEarlierNode(old) || given === old) this.matched.add(lineOf(rename));
        continue;
      }
      // The line is about the asset, whose node has no earlier result.
      if (rename.isShared && this.matched.has(lineOf(rename)) && node.asset !== name) continue;
      const id = this.idOfOld(nodes, old, (present) => graph.byName.has(present));
      if (id === undefined || !(this.isEarlierNode(old) || (await this.taskHasResults(id)))) continue;
      this.matched.add(lineOf(rename));
      if (nodes.offer(name, id)) applied.push(rename);
    }
    for (const rename of applied) {
      const id = this.isEarlierNode(rename.name) ? nodes.holderOf(rename.name) : undefined;
      if (id !== undefined && !nodes.isTaken(id) && (await this.taskHasResults(id))) this.checkReplaces("node", rename);
    }
  }

  /** Pairs what is new with what is gone, where one of each has the same key. */
  private pairAlone<T extends Pick<Node, "name" | "id">>(
    now: readonly T[],
    before: readonly T[],
    keyNow: (each: T) => string,
    keyBefore: (each: T) => string,
  ): void {
    const { graph, nodes } = this;
    const [names, namesBefore] = [[...graph.nodes, ...graph.sources], before].map(
      (all) => new Set(all.map(({ name }) => name)),
    ) as [Set<string>, Set<string>];
    const isGone = ({ name, id }: T): boolean =>
      !names.has(name) && !nodes.isTaken(id) && !names.has(nodes.table.nameOf(id) ?? "");
    const isNew = ({ name }: T): boolean =>
      nodes.idOf(name) === undefined && !namesBefore.has(name) && !this.isEarlierNode(name);
    const gone = groupBy(before.filter(isGone), keyBefore);
    for (const [key, [added, second]] of groupBy(now.filter(isNew), keyNow)) {
      const [removed, other] = gone.get(key) ?? [];
      if (added && !second && !other) nodes.offer(added.name, removed?.id);
    }
  }

  /** Takes a new check for a renamed one if it is the only new check of its asset, and only one other is gone. */
  private followChecks(): void {
    const checksOf = ({ nodes }: Graph): Node[] => nodes.filter(({ check }) => check);
    const assetNow = ({ check }: Node): string => this.assets.idOf(check?.asset ?? "") ?? "";
    for (const before of this.earlier.slice(0, 1))
      this.pairAlone(checksOf(this.graph), checksOf(before), assetNow, ({ check }) => check?.assetId ?? "");
  }

  /** Gives a source the id of an earlier one that read the same partitions of the same asset. */
  private async followSources(): Promise<void> {
    const { graph, assets } = this;
    type Source = Graph["sources"][number];
    const windowOf = ({ isLatest, last, offset }: Source): string => String([isLatest, last, offset]);
    const idNow = ({ asset }: Source): string => assets.idOf(asset) ?? assets.table.idOf(asset);
    for (const before of this.earlier.filter(({ sources }) => sources.length > 0)) {
      const idBefore = ({ asset, isOwn }: Source): string =>
        isOwn ? assetIdOf(before, asset) : assets.table.idOf(asset);
      this.pairAlone(
        graph.sources,
        before.sources,
        (source) => `${idNow(source)} ${windowOf(source)}`,
        (source) => `${idBefore(source)} ${windowOf(source)}`,
      );
      // A follower may be published before its producer. If the guess is wrong, the source's version shows it, except
      // for `latest` in a graph with time partitions.
      const open = graph.sources.filter((source) => !source.isOwn && (!source.isLatest || followsLatest(graph)));
      const owners = await mapConcurrently(open, (source) => this.ownerOf(idNow(source)));
      const unknown = open.filter((_, at) => owners[at] === undefined);
      const positionIn =
        ({ sources }: Graph) =>
        (source: Source) =>
          `${sources.indexOf(source)} ${windowOf(source)}`;
      this.pairAlone(unknown, before.sources, windowOf, windowOf);
      this.pairAlone(unknown, before.sources, positionIn(graph), positionIn(before));
    }
  }

  private warnOfUnmatched(renames: readonly Rename[]): void {
    const [before] = this.earlier;
    if (!before) return;
    const unmatched = renames.filter((each) => !this.matched.has(lineOf(each)));
    const gone = [...before.byName.keys(), ...assetsOf(before)].filter(
      (name) => !this.graph.byName.has(name) && !nodeProducing(this.graph, name),
    );
    for (const { node, old } of new Map(unmatched.map((each) => [lineOf(each), each])).values()) {
      const problem = `${this.graph.name}: the node ${quote(node.name)} is renamed from ${quote(old)}, but this store has no such node or asset to rename`;
      const hint = this.warnings.length < warningsMax ? didYouMean(old, gone) : undefined;
      this.warnings.push(clauses(problem, hint));
    }
  }
}

/** @throws UserError for a rename that needs consent, or that cannot be made. */
export async function assignIds(context: AssignContext, graph: Graph): Promise<Assignment> {
  const { records, recent } = context;
  const hashes = new Set(recent.concat((recent.length > 0 && (await lastDefinition(records, graph.name))) || []));
  const earlier = await Promise.all(Array.from(hashes, (hash) => records.definitions.tryGet(hash)));
  return new Assigning(
    context,
    graph,
    earlier.filter((each) => each !== undefined),
  ).assign();
}
