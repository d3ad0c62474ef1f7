// How a source stands: whether each of its partitions is made, current in its own run, and has passed its checks.
import { TaskError } from "../model/errors.js";
import { digest, versionOf } from "../model/fingerprint.js";
import { type AssetSource, type Graph, nodeMaking } from "../model/graph.js";
import { type Json, jsonArray, jsonNull } from "../model/json.js";
import { keys, runLabel } from "../model/keys.js";
import { formatBytes, limits } from "../model/limits.js";
import type { NodeRecord, RunName } from "../model/records.js";
import type { RunRef, Upstream } from "../model/task.js";
import { type Window, windowOf } from "../model/windows.js";
import { type Notice, producerOf } from "./producers.js";
import type { Records } from "./records.js";
import { loadCounts, loadOutput, outputBytes, storeOutput } from "./values.js";

/** What keeps a source from being ready. */
export interface Obstacle {
  /** Follows the source's name. */
  readonly problem: string;
  /** The node that it waits for, where that is known. */
  readonly at?: (RunName & { readonly node: string }) | undefined;
  /** Its records have expired, so it will not be ready by itself. */
  readonly isGone?: boolean | undefined;
  /** Its run has settled without it. */
  readonly hasSettled?: boolean | undefined;
  /** Its place in the window. */
  readonly position: number;
}

export interface Ready extends Window {
  readonly records: readonly NodeRecord[];
  readonly version: string;
}

export type Standing = Ready | Obstacle;
type Part = NodeRecord | Omit<Obstacle, "position">;

async function readPart(
  records: Records,
  producer: Graph,
  asset: string,
  partition: string,
  notice?: Notice,
): Promise<Part> {
  const name = { graph: producer.name, partition };
  const at = (node = nodeMaking(producer, asset)?.name): Obstacle["at"] =>
    node === undefined ? undefined : { ...name, node };
  notice?.(keys.run(name));
  const run = (await records.runs.get(keys.run(name)))?.value;
  if (!run) return { problem: `${runLabel(name)} has no run yet`, at: at() };
  if (run.state === "expired") return { problem: `${runLabel(name)} has expired`, isGone: true };
  const maker = nodeMaking(await records.definitions.get(run.definition), asset);
  if (!maker) return { problem: `the run ${runLabel(name)} does not make ${asset}` };
  const counts = await loadCounts(records.blobs, run);
  let made: NodeRecord | undefined;
  for (const node of [maker, ...maker.checks.filter(({ check }) => check?.severity === "error")]) {
    notice?.(keys.record(name, node));
    const record = (await records.outcomes.get(keys.record(name, node)))?.value;
    const isCurrent =
      record?.run === run.id && record.node === node.name && record.rerun >= (counts.get(node.name) ?? 0);
    made ??= record;
    if (isCurrent && record.status === "succeeded") continue;
    const state = isCurrent
      ? record.status === "failed"
        ? "failed"
        : "was cancelled"
      : run.state === "active"
        ? "has yet to end"
        : "did not run";
    return {
      problem: `${node.check ? "the check " : ""}${node.name} of ${runLabel(name)} ${state}`,
      at: at(node.name),
      hasSettled: run.state !== "active",
    };
  }
  return made as NodeRecord;
}

export class SourceReader {
  private readonly producers = new Map<string, Promise<Graph | undefined>>();
  private readonly parts = new Map<string, Promise<Part>>();

  /** It reads each thing once, so it serves one look at the store. */
  constructor(
    private readonly records: Records,
    private readonly consumer: Graph,
    private readonly notice?: Notice,
  ) {}

  producerOf({ asset }: AssetSource): Promise<Graph | undefined> {
    const producer = this.producers.get(asset) ?? producerOf(this.records, this.consumer, asset, this.notice);
    this.producers.set(asset, producer);
    return producer;
  }

  /** `hint` is the place of an earlier obstacle: while one from there on stands, the rest is not read. @throws TaskError */
  async standing(source: AssetSource, run: Pick<RunRef, "partition" | "bounds">, hint = 0): Promise<Standing> {
    const { asset } = source;
    const producer = await this.producerOf(source);
    if (!producer) return { problem: `no graph of this store makes ${asset} yet`, position: 0 };
    const window = windowOf(source, this.consumer, run, producer);
    const { partitions } = window;
    const records: NodeRecord[] = [];
    for (let step = 0; step < partitions.length; step++) {
      const position = (step + hint) % partitions.length;
      const part = await this.part(producer, asset, partitions[position] as string);
      if ("problem" in part) {
        const place = partitions.length > 1 ? ` (${position + 1} of ${partitions.length})` : "";
        return { ...part, problem: part.problem + place, position };
      }
      records[position] = part;
    }
    return { ...window, records, version: digest(JSON.stringify([asset, window, records.map(versionOf)])) };
  }

  private part(producer: Graph, asset: string, partition: string): Promise<Part> {
    const key = `${asset} ${partition}`;
    const part = this.parts.get(key) ?? readPart(this.records, producer, asset, partition, this.notice);
    this.parts.set(key, part);
    return part;
  }
}

/** A source as its consumer's input. A large value is copied, so that it outlasts the producer's run. @throws TaskError */
export async function asUpstream(
  { blobs }: Records,
  runId: string,
  name: string,
  { records, isList, version }: Ready,
): Promise<Upstream> {
  const bytes = outputBytes(records);
  if (bytes > limits.inputsBytes) {
    const sizes = `${formatBytes(bytes)}, past the limit of ${formatBytes(limits.inputsBytes)}`;
    throw new TaskError(`its source ${name} is ${sizes}; let the producer write files and output their paths`);
  }
  const outputs: Json[] = [];
  for (const record of records) outputs.push(await loadOutput(blobs, record));
  const value = isList ? jsonArray(outputs) : (outputs[0] ?? jsonNull);
  return { node: name, status: "succeeded", version, ...(await storeOutput(blobs, runId, value)) };
}
