// Completes the fingerprints of a migrated graph's results from its baseline, as they are read to be judged. The stored
// results stay as they are, so a caller who may not write gets the same answer.

import type { Graph, Node } from "../../core/graph/graph.js";
import { isDbtCall } from "../../core/graph/operators.js";
import { varsFor } from "../../core/graph/vars.js";
import type { Directories, Fingerprint, NodeRecord, RunRecord } from "../../core/records/records.js";
import type { RunRef } from "../../core/runs/task.js";
import { boundsIn } from "../../core/schedules/timeline.js";
import { fingerprintedEnv } from "../../core/staleness/environment.js";
import type { TaskWork } from "../../engine/sources/source-partition.js";
import type { RecordsContext } from "../../features/context.js";
import type { Planner } from "../../features/staleness/planner.js";
import { AssumedFiles } from "./assumed-files.js";
import { type Baseline, StoredBaseline, sourceKey } from "./baseline.js";
import { DbtReimport } from "./dbt-reimport.js";
import { envFieldOf, withFiles, withVariables } from "./first-sight.js";
import { comparableCode, withPresentCodes } from "./old-code.js";
import { endedBefore, hasOldParts, isTagged, tagged, untagged } from "./old-results.js";

/** The results of some partitions, each at its node's index. */
type ResultsByPartition = ReadonlyMap<string, (NodeRecord | undefined)[]>;

interface Parts {
  readonly planner: Planner;
  readonly baseline: Baseline;
  readonly files: AssumedFiles;
  readonly reimport: DbtReimport;
}

/** It reads the baseline once, so use a new instance for each request. */
export class Completer {
  private readonly baseline: StoredBaseline;
  private parts: Promise<Parts> | undefined;

  constructor(
    private readonly app: RecordsContext,
    private readonly graph: Graph,
  ) {
    this.baseline = new StoredBaseline(app.records, graph.name);
  }

  /** Records the files, variables and code that have not been seen yet, so that every later edit of them counts. */
  observe(dirs: Directories): Promise<void> {
    const { app, graph } = this;
    return this.baseline.update(async (old) =>
      withVariables(app, await withFiles(app, await withPresentCodes(old, graph), graph, dirs), graph, dirs),
    );
  }

  /** Returns a result with its code and sources in the form that the graph has. It reads only the store. */
  async comparable(partition: string, node: Node, record: NodeRecord): Promise<NodeRecord> {
    const { app, graph } = this;
    const [baseline, stored] = [await this.baseline.read(), record.fingerprint];
    if (!stored) return record;
    const isOld = endedBefore(baseline, record) || (await hasOldParts(app.records, baseline, record));
    const earlier = stored.earlier?.map((each) => comparableCode(baseline, graph, node, each));
    const sources = Object.entries(stored.sources ?? {}).map(([name, version]) => [
      name,
      baseline.versions?.[sourceKey(partition, name, version)] ?? version,
    ]);
    const fingerprint = {
      ...(await comparableCode(baseline, graph, node, isOld ? tagged(stored) : stored)),
      earlier: earlier && (await Promise.all(earlier)),
      sources: stored.sources && Object.fromEntries(sources),
    };
    return { ...record, fingerprint };
  }

  /** Sets `untraced` on the old ones among results that another graph reads. */
  async flagUntraced(results: readonly TaskWork[]): Promise<TaskWork[]> {
    const baseline = await this.baseline.read();
    return results.map((each) =>
      each.fingerprint && endedBefore(baseline, each) ? { ...each, fingerprint: tagged(each.fingerprint) } : each,
    );
  }

  /** Checks whether `refresh` had left this version of a source alone before the migration. */
  async isIgnored(partition: string, source: string, version: string): Promise<boolean> {
    return (await this.baseline.read()).ignored?.[sourceKey(partition, source, version)] === true;
  }

  /** Replaces results by ones with complete fingerprints. An instance serves one planner. */
  async complete(planner: Planner, results: ResultsByPartition): Promise<void> {
    const { app, graph } = this;
    this.parts ??= this.partsFor(planner);
    const parts = await this.parts;
    for (const [partition, records] of results) {
      for (const node of graph.nodes) {
        const record = records[node.index];
        if (record) records[node.index] = await this.comparable(partition, node, record);
      }
    }
    const sensors = graph.nodes.filter(({ params }) => params.operator === "object_exists");
    await parts.files.prefetch(
      [...results.values()].flatMap((all) => sensors.flatMap(({ index }) => all[index] ?? [])),
    );
    for (const [partition, records] of results) {
      const lacking = graph.nodes.flatMap((node) => {
        const record = records[node.index];
        const fingerprint = record?.fingerprint;
        return fingerprint && (isTagged(fingerprint) || isDbtCall(node.params)) ? { node, record, fingerprint } : [];
      });
      const run = lacking.length > 0 ? await app.records.getRun({ graph: graph.name, partition }) : undefined;
      for (const { node, record, fingerprint: own } of lacking) {
        if (run?.id !== record.run) continue;
        records[node.index] = { ...record, fingerprint: await this.withUses(parts, partition, run, node, record, own) };
      }
    }
    await parts.reimport.save();
  }

  private async partsFor(planner: Planner): Promise<Parts> {
    await this.observe(planner.dirs);
    const baseline = await this.baseline.read();
    const [files, reimport] = [new AssumedFiles(planner, baseline), new DbtReimport(planner, this.baseline)];
    return { planner, baseline, files, reimport };
  }

  /** Adds the files and variables that a result is assumed to have used. */
  private async withUses(
    { planner, baseline, files, reimport }: Parts,
    partition: string,
    stored: RunRecord,
    node: Node,
    record: NodeRecord,
    fingerprint: Fingerprint,
  ): Promise<Fingerprint> {
    const { graph } = this;
    const [bounds, { vars }] = [boundsIn(graph, partition), varsFor(graph, stored)];
    const run: RunRef = { graph: graph.name, partition, id: stored.id, bounds, vars };
    const isOld = isTagged(fingerprint);
    const { code, helpers, reads, earlier = [] } = fingerprint;
    const sinceMs = (isOld ? files.seenAtMs(node) : record.started_at_ms) ?? 0;
    const renamed =
      reads &&
      isDbtCall(node.params) &&
      (await reimport.equivalentHashes({ node, run, definition: record.definition, reads, sinceMs }));
    // The old import may still be the published one.
    const imported = renamed
      ? { ...fingerprint, reads: renamed, earlier: [...earlier, { code, helpers, reads }] }
      : fingerprint;
    if (!isOld) return imported;
    const known = baseline[envFieldOf(planner.dirs)] ?? {};
    const env = Object.entries(known).filter(([name]) => fingerprintedEnv(graph, node).includes(name));
    return {
      ...untagged(imported),
      ...(await files.of(run, node, record, stored.file !== undefined)),
      env: env.length > 0 ? { ...fingerprint.env, ...Object.fromEntries(env) } : fingerprint.env,
    };
  }
}
