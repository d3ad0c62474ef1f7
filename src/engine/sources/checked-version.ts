// Finds the version of a partition that readers outside a run get, and sources with `all` or `partial`: the newest that
// has passed its `error` checks. Retention keeps that version, and the results that show that it passed.

import { type Graph, type Node, nodeNameOf, nodeProducingId } from "../../core/graph/graph.js";
import type { Head, NodeRecord, ResultId, RunName, RunRecord } from "../../core/records/records.js";
import { keyPatterns, resultId, resultIdAt, storeKeys } from "../../core/records/store-keys.js";
import { isMaterialization } from "../../core/runs/heads.js";
import { versionOf } from "../../core/staleness/fingerprint.js";
import { type StoredTable, tablesOfAsset } from "../../core/tables/description.js";
import { writerOf } from "../../core/tables/ports.js";
import { borrowedRevision } from "../../storage/branches/revision.js";
import { loadOutput } from "../../storage/records/blob-values.js";
import { withPresentNames } from "../../storage/records/names.js";
import type { Records } from "../../storage/records/records.js";
import { listTrimmed } from "../../storage/records/trimmed-records.js";
import { blockingChecks, skippedResult } from "./source-partition.js";

export interface CheckedVersion {
  /** The newest materialization that has passed, if there is one. */
  readonly result?: NodeRecord;
  /** Its table, or those of its members. An output of another kind has none. */
  readonly tables: readonly StoredTable[];
  /** The results that must stay for this answer to stay: the version's own, and those that show that it passed. */
  readonly needs: readonly ResultId[];
  /** Why the latest result is not the one, as in "its check has_rows failed". */
  readonly reason?: string;
}

interface Found {
  readonly id: ResultId;
  readonly result: NodeRecord;
}

interface Version extends Found {
  readonly tables: readonly StoredTable[];
  /** Equal for versions with identical data, for which a check's verdict is the same. */
  readonly data: string;
  /** The epoch of the result that replaced it. */
  readonly untilEpoch: number;
}

interface OfRun {
  readonly name: RunName;
  /** The run and its present definition, unless another run has replaced it. */
  readonly run: RunRecord | undefined;
  readonly graph: Graph | undefined;
}

type Judgement = { readonly needs: readonly ResultId[] } | { readonly reason: string };

const newestFirst = ({ result: a }: Found, { result: b }: Found): number =>
  b.epoch - a.epoch || b.rerun - a.rerun || (b.amendment ?? 0) - (a.amendment ?? 0);

/** Checks whether a check ran on a version. Its fingerprint says so, unless it has too many inputs to name. */
function isAbout(check: NodeRecord, { result, untilEpoch }: Version): boolean {
  if (check.run !== result.run || check.status === "cancelled") return false;
  const seen = check.fingerprint?.inputs?.[result.node];
  return seen === undefined ? check.epoch >= result.epoch && check.epoch < untilEpoch : seen === versionOf(result);
}

class VersionFinder {
  constructor(
    private readonly records: Records,
    private readonly assetId: string,
    private readonly partition: string,
    private readonly head: Head,
  ) {}

  async find(): Promise<CheckedVersion> {
    const { head, latest } = this;
    // Most partitions are settled by their heads, without any history.
    if (isMaterialization(head)) {
      const version = await this.versionOf(latest, Infinity);
      const judgement = await this.judge(version, [version], true, false);
      if ("needs" in judgement) return { result: head, tables: version.tables, needs: judgement.needs };
    }
    const versions = await this.versions();
    const ended = head.skipped ? "was skipped" : head.status === "failed" ? "failed" : "was cancelled";
    let reason = isMaterialization(head) ? undefined : `its latest task ${ended}`;
    for (const version of versions) {
      const alike = versions.filter(({ data }) => data === version.data);
      const judgement = await this.judge(version, alike, version.id === latest.id, true);
      if ("needs" in judgement)
        return { result: version.result, tables: version.tables, needs: judgement.needs, reason };
      reason ??= judgement.reason;
    }
    return { tables: [], needs: [], reason: head.skipped && versions.length === 0 ? undefined : reason };
  }

  /** Lists the materializations after some time that have passed, oldest first. */
  async passedSince(sinceMs: number): Promise<NodeRecord[]> {
    const versions = (await this.versions(sinceMs)).reverse();
    const passed: NodeRecord[] = [];
    for (const version of versions)
      if ("needs" in (await this.judge(version, [version], false, true))) passed.push(version.result);
    return passed;
  }

  /** Lists the materializations that the store has, newest first. */
  async versions(sinceMs = -Infinity): Promise<Version[]> {
    const { head, latest } = this;
    const all = [latest, ...(await this.replaced(head)).filter(({ id }) => id !== latest.id)];
    const versions: Version[] = [];
    for (const [at, found] of all.entries())
      if (isMaterialization(found.result) && found.result.terminated_at_ms > sinceMs)
        versions.push(await this.versionOf(found, all[at - 1]?.result.epoch ?? Infinity));
    return versions;
  }

  private get latest(): Found {
    return { id: resultIdAt(storeKeys.asset(this.assetId, this.partition), this.head), result: this.head };
  }

  private async versionOf(found: Found, untilEpoch: number): Promise<Version> {
    const { result, id } = found;
    const whole = result.output_in ? await this.records.outcomes.read(storeKeys.result(id)) : result;
    const described = tablesOfAsset<StoredTable>(await loadOutput(this.records.blobs, whole ?? {}));
    // `mark` takes any output, and so any name of a file.
    const tables = described.every(({ file }) => typeof file === "string" && writerOf(file)) ? described : [];
    const data = tables.length > 0 ? tables.map(({ $table }) => $table).join() : versionOf(result);
    return { ...found, tables, data, untilEpoch };
  }

  /** Returns the definition that made a result. A run keeps only its last few, so the head's may have to stand in. */
  private async definitionOf({ definition }: NodeRecord): Promise<Graph | undefined> {
    const { definitions } = this.records;
    return (await definitions.tryGet(definition)) ?? definitions.tryGet(this.head.definition);
  }

  /** Finds a result's run by its definition, since the asset may have moved to another graph. */
  private async runOf(result: NodeRecord): Promise<OfRun | undefined> {
    const own = await this.definitionOf(result);
    if (!own) return undefined;
    const name = { graph: own.name, partition: this.partition };
    const stored = await this.records.getRun(name);
    const run = stored?.id === result.run ? stored : undefined;
    return { name, run, graph: run && (await this.records.definitions.tryGet(run.definition)) };
  }

  private async historyOf(runId: string, node: string): Promise<Found[]> {
    const entries = await listTrimmed(this.records, { pattern: keyPatterns.history(`${runId}.${node}`) });
    return entries.map(({ key, value }) => ({ id: resultIdAt(key, value), result: value })).sort(newestFirst);
  }

  /** Lists the asset's earlier results, newest first, whichever node made them. */
  private async replaced(head: Head): Promise<Found[]> {
    const { records, assetId } = this;
    const good = head.last_good && (await records.outcomes.read(storeKeys.result(head.last_good.id)));
    const found: Found[] = [];
    for (const known of good && good.run !== head.run ? [head, good] : [head]) {
      const nodes = new Set([known.node]);
      for (const hash of (await this.runOf(known))?.run?.earlier ?? []) {
        const graph = await records.definitions.tryGet(hash);
        nodes.add((graph && nodeProducingId(graph, assetId)?.id) ?? known.node);
      }
      const ofRun: Found[] = [];
      for (const node of nodes)
        for (const each of await this.historyOf(known.run, node)) if (await this.isOfAsset(each)) ofRun.push(each);
      // The head may have moved on since it was read.
      const isEarlier = (each: Found): boolean => known !== head || newestFirst({ ...each, result: head }, each) < 0;
      found.push(...ofRun.filter(isEarlier).sort(newestFirst));
    }
    return found;
  }

  private async isOfAsset({ id, result }: Found): Promise<boolean> {
    if (result.part) return id.endsWith(`.${this.assetId}`);
    const graph = await this.definitionOf(result);
    return graph?.byId.get(result.node)?.assetId === this.assetId;
  }

  /** Returns a check's last result on any of some versions, with the id of the version that it ran on. */
  private async verdictOf(name: RunName, check: Node, alike: readonly Version[], usesHistory: boolean) {
    const among = (results: readonly Found[]) => {
      for (const found of results) {
        const version = alike.find((each) => isAbout(found.result, each));
        if (version) return { ...found, on: version.id };
      }
      return undefined;
    };
    const key = storeKeys.record(name, check);
    const head = await this.records.outcomes.read(key);
    if (!head) return undefined;
    const latest = among([{ id: resultIdAt(key, head), result: head }]);
    return latest ?? (usesHistory ? among(await this.historyOf(head.run, check.id)) : "unknown");
  }

  /**
   * Judges a version by the checks that its run has now. One that was added after the version was made counts once it
   * has a verdict, so that adding a check hides nothing while it runs.
   */
  private async judge(
    { id, result }: Version,
    alike: readonly Version[],
    isLatest: boolean,
    usesHistory: boolean,
  ): Promise<Judgement> {
    const { records, assetId } = this;
    const [own, ofRun] = [await this.definitionOf(result), await this.runOf(result)];
    if (!own || !ofRun) return { reason: "the definition that made it cannot be read" };
    const { name, run } = ofRun;
    const graph = ofRun.graph && nodeProducingId(ofRun.graph, assetId) ? ofRun.graph : own;
    const required = blockingChecks(nodeProducingId(own, assetId), assetId).map((check) => check.id);
    const needs = new Set([id]);
    let waiting: string | undefined;
    for (const check of blockingChecks(nodeProducingId(graph, assetId), assetId)) {
      const verdict = await this.verdictOf(name, check, alike, usesHistory);
      if (verdict === "unknown") return { reason: "" };
      if (verdict?.result.status === "succeeded") needs.add(verdict.id).add(verdict.on);
      else if (!verdict && !required.includes(check.id)) continue;
      else if (!(isLatest && run && (await skippedResult(records, name, run, check)))) {
        const its = `its check ${nodeNameOf(await withPresentNames(records, graph), check.id)}`;
        if (verdict) return { reason: `${its} failed` };
        waiting ??= `${its} ${run?.state === "active" ? "has yet to end" : "did not run"}`;
      }
    }
    return waiting === undefined ? { needs: [...needs] } : { reason: waiting };
  }
}

/**
 * Returns the newest version of an asset in a partition that has passed its `error` checks. A caller that has read the
 * head, untrimmed, may pass it. An expired run has no results, and so no version and no reason.
 */
export async function checkedVersionOf(
  records: Records,
  assetId: string,
  partition: string,
  known?: Head,
): Promise<CheckedVersion> {
  const head = known ?? (await records.outcomes.read(storeKeys.asset(assetId, partition)));
  if (!head) return { tables: [], needs: [] };
  const found = await new VersionFinder(records, assetId, partition, head).find();
  if (found.result || !records.production) return found;
  // A branch has only the latest of production's results, and none of their history.
  const isBorrowed = (await records.raw.get(storeKeys.asset(assetId, partition)))?.revision === borrowedRevision;
  return isBorrowed ? checkedVersionOf(records.production, assetId, partition) : found;
}

/** Lists the versions made after some time that passed their `error` checks and have been replaced, oldest first. */
export async function replacedVersionsSince(
  records: Records,
  assetId: string,
  partition: string,
  sinceMs: number,
): Promise<NodeRecord[]> {
  const head = await records.outcomes.read(storeKeys.asset(assetId, partition));
  if (!head || head.terminated_at_ms <= sinceMs || (head.rerun === 0 && !head.amendment)) return [];
  // There are usually none, which the result before the head shows without a listing of the history.
  const beforeId = resultId({ run: head.run, node: head.node, rerun: head.rerun - 1 }, head.part && assetId);
  const before = head.amendment ? undefined : await records.outcomes.read(storeKeys.result(beforeId));
  if (before && before.terminated_at_ms <= sinceMs) return [];
  return (await new VersionFinder(records, assetId, partition, head).passedSince(sinceMs)).filter((it) => it !== head);
}

/** Lists all versions of an asset in a partition, checked or not, newest first. */
export async function versionsOf(
  records: Records,
  assetId: string,
  partition: string,
): Promise<Pick<Version, "result" | "tables">[]> {
  const head = await records.outcomes.read(storeKeys.asset(assetId, partition));
  return head ? new VersionFinder(records, assetId, partition, head).versions() : [];
}
