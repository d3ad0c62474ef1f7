// Gets a run ready to be served: starts it, or changes it as far as the selection asks.
import type { Definition } from "../definition/definition.js";
import { randomId } from "../model/ids.js";
import { boundsOf } from "../model/partition.js";
import type { RunName, RunRecord } from "../model/records.js";
import { movesRun, nodesToRemake, type Selection, widenedOnly, widensRun } from "../model/remake.js";
import type { RunView } from "../model/run-view.js";
import type { Control } from "./control.js";
import { readRun } from "./find.js";
import { ownAssets } from "./owners.js";
import { changeRun, leaveReceipt, writeRun } from "./verb.js";

export interface RunRequest extends Selection {
  /** Must be stored already, and own its assets. */
  readonly definition: Pick<Definition, "graph" | "hash">;
  readonly partition: string;
  readonly file?: string | undefined;
}

export interface Prepared {
  readonly did: "started" | "changed" | "nothing";
  readonly run: RunRecord;
  /** How many nodes are to be made again. */
  readonly raised: number;
}

/** Undefined if the partition has a run. */
export async function createRun(
  control: Control,
  { definition, partition, only, file }: RunRequest,
): Promise<RunRecord | undefined> {
  const { clock, random } = control.world;
  const run: RunRecord = {
    definition: definition.hash,
    requested_at_ms: clock.now(),
    state: "active",
    id: randomId(random),
    epoch: 0,
    cancels: 0,
    bounds: boundsOf(partition, definition.graph.partitioning),
    only,
    file,
  };
  return (await writeRun(control, { graph: definition.graph.name, partition }, run, 0)) ? run : undefined;
}

async function start(control: Control, name: RunName, asked: RunRequest): Promise<Prepared | undefined> {
  const run = await createRun(control, asked);
  if (!run) return undefined;
  const partitions = [name.partition];
  const request = { kind: "start", graph: name.graph, partitions } as const;
  await leaveReceipt(control, request, { kind: "started", partitions }, { run, raised: new Map() });
  return { did: "started", run, raised: 0 };
}

interface Remake {
  readonly fields: Partial<RunRecord>;
  readonly raise: readonly string[];
}

function planMove(view: RunView, request: RunRequest): Remake | undefined {
  const { definition, partition, file } = request;
  const changesDefinition = definition.hash !== view.run.definition;
  const raise = nodesToRemake(view, definition.graph, changesDefinition, request);
  const isNeeded = raise.length > 0 || changesDefinition || view.run.state === "cancelled" || widensRun(view, request);
  const fields = {
    definition: definition.hash,
    bounds: boundsOf(partition, definition.graph.partitioning),
    file,
    remade_at_epoch: request.all ? view.run.epoch + 1 : view.run.remade_at_epoch,
  };
  return isNeeded ? { fields, raise } : undefined;
}

async function change(control: Control, view: RunView, request: RunRequest): Promise<Prepared | undefined> {
  const moves = movesRun(request);
  const remake = moves ? planMove(view, request) : widensRun(view, request) ? { fields: {}, raise: [] } : undefined;
  const keepsOtherDefinition = !moves && view.run.definition !== request.definition.hash;
  if (keepsOtherDefinition && (remake || view.run.state === "active")) await ownAssets(control, view.graph, false);
  if (!remake) return { did: "nothing", run: view.run, raised: 0 };

  const fields = { ...remake.fields, state: "active", only: widenedOnly(view, request) } as const;
  const applied = await changeRun(control, view, fields, remake.raise);
  if (!applied) return undefined;
  const { graph, partition } = view.ref;
  const raised = remake.raise.filter((name) => request.definition.graph.byName.has(name)).length;
  await leaveReceipt(control, { kind: "remake", graph, partition }, { kind: "remade", nodes: raised }, applied);
  return { did: "changed", run: applied.run, raised };
}

export async function prepareRun(control: Control, request: RunRequest): Promise<Prepared> {
  const name = { graph: request.definition.graph.name, partition: request.partition };
  for (;;) {
    const view = await readRun(control, name);
    const prepared = await (view ? change(control, view, request) : start(control, name, request));
    if (prepared) return prepared;
  }
}
