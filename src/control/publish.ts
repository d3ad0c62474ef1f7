import type { Definition } from "../definition/definition.js";
import { ambiguityOf, cronFields } from "../model/cron-ambiguity.js";
import { UserError } from "../model/errors.js";
import type { Graph } from "../model/graph.js";
import { keys } from "../model/keys.js";
import type { GraphRecord, Places, ScheduleRecord } from "../model/records.js";
import { scheduleRecordOf } from "../model/timetable.js";
import { unlessUnreadable } from "../records/definitions.js";
import { ProjectFiles } from "../records/found.js";
import { lastDefinition } from "../records/producers.js";
import { ordered } from "../records/records.js";
import { listVariables } from "../records/variables.js";
import { notePublishedBaseline } from "./baseline.js";
import type { Control } from "./control.js";
import { checkAcyclic } from "./cycles.js";
import { ExpectedFiles } from "./expected-files.js";
import { checkDropped } from "./followed.js";
import { ownAssets, productionOwner, releaseDropped } from "./owners.js";
import { graphRecord, notPublished } from "./published.js";
import { checkShipsNoSecrets } from "./shipped-secrets.js";
import { variablesOf } from "./task-environment.js";
import { leaveReceipt, type Receipt, refuse } from "./verb.js";

export interface PublishOptions {
  readonly takeAssets: boolean;
  readonly force: boolean;
  readonly by?: "publish" | "dev" | undefined;
  /** The graphs that are published in the same command. */
  readonly together?: readonly Graph[] | undefined;
}

const cutOf = ({ partitioning, keying }: Graph): string =>
  `${partitioning.kind} partitions in ${partitioning.timezone}${keying ? ", with keys" : ""}`;

/** Refuses a change of partitioning, after which the existing partitions would stand for other spans of time. */
async function checkPartitioning(control: Control, graph: Graph, published: Graph | undefined): Promise<void> {
  const last = await lastDefinition(control.records, graph.name);
  if (last === undefined) return;
  const before = published ?? (await control.records.definitions.get(last).catch(unlessUnreadable));
  if (!before || cutOf(before) === cutOf(graph)) return;
  throw new UserError(
    `${graph.name} has runs for ${cutOf(before)}, and this definition has ${cutOf(graph)}; ` +
      "give the graph a new name, or publish with --force",
  );
}

/** Refuses an ambiguous cron expression, unless it is already published and so keeps its meaning. */
function checkSchedule({ name, schedule }: Graph, before: ScheduleRecord | undefined): void {
  if (!schedule || (before && cronFields(before.cron).join() === cronFields(schedule.text).join())) return;
  const found = ambiguityOf(schedule);
  if (found) throw new UserError(`${name} is not published, since its schedule ${found.problem}; ${found.hint}`);
}

export class ProductionError extends UserError {}

/** Keeps `dev` from replacing a production graph. A graph that an earlier release published may be one. */
function checkDevMayReplace({ name }: Graph, current: GraphRecord | undefined): void {
  if (!current || current.published_by === "dev") return;
  const [how, force] = current.published_by
    ? ['with "freshet publish"', "add --force"]
    : ["by an earlier release of freshet", 'add --force once if only "dev" has published it'];
  throw new ProductionError(
    `${name} was published ${how}, and "dev" would replace it for good; give "dev" a store of its own with --store, or ${force}`,
  );
}

/** Returns the publisher to store. One forced `dev` must not let the next replace a production graph unforced. */
function publisherOf(
  { by = "publish" }: PublishOptions,
  current: GraphRecord | undefined,
): GraphRecord["published_by"] {
  return by === "dev" && (current?.published_by ?? "dev") !== "dev" ? "forced_dev" : by;
}

/** Keeps the record small. Any further node learns of its missing file only after its task has failed. */
const needsMax = 1000;

/** Lists the files that nodes need in `graph.work`. A fleet has none, since its workers do not rely on that folder. */
async function needsOf(control: Control, graph: Graph, { work }: Places): Promise<Places["needs"]> {
  const { records, world } = control;
  if (records.store.queue) return undefined;
  // A file in `graph.dir` is either shipped or checked separately.
  const places = { dir: "/dev/null", work };
  const files = new ProjectFiles(world.disk, records.definitions, graph, places);
  const expected = new ExpectedFiles(control, graph, places, files);
  const needs: [string, string][] = [];
  for (const node of graph.nodes) {
    const path = await expected.neededInWork(node);
    if (path !== undefined && needs.push([node.name, path]) === needsMax) break;
  }
  return needs.length > 0 ? needs : undefined;
}

/**
 * Runs the checks of `publish` alone, so that several graphs can be checked before any is published. @throws UserError
 */
export async function checkPublishable(control: Control, graph: Graph, options: PublishOptions): Promise<void> {
  const current = (await graphRecord(control, graph.name))?.value;
  if (options.by === "dev" && !options.force) checkDevMayReplace(graph, current);
  checkSchedule(graph, current?.schedule);
  if (options.force) return;
  const owner = options.by === "dev" && options.takeAssets && (await productionOwner(control, graph));
  if (owner)
    throw new ProductionError(
      `${graph.name} would take assets from ${owner}, which "dev" did not publish; give "dev" a store of its own with --store, or add --force`,
    );
  const published = current && (await control.records.definitions.get(current.definition).catch(unlessUnreadable));
  await checkPartitioning(control, graph, published);
  await checkDropped(control, graph, options.together ?? [], options.takeAssets);
}

/** Makes a definition its graph's current one. Returns false if it already was. */
export async function publish(
  control: Control,
  definition: Definition,
  places: Places,
  options: PublishOptions,
): Promise<boolean> {
  const { records, world } = control;
  const { graph, hash } = definition;
  const key = keys.graph(graph.name);
  const isTimed = graph.nodes.some(({ freshWithinMs }) => freshWithinMs !== undefined);
  checkShipsNoSecrets(definition);
  const needs = await needsOf(control, graph, places);
  for (;;) {
    const current = await records.graphs.get(key);
    // An unreadable definition is no error here, since publishing is how a lost or too new one gets replaced.
    const published = current && (await records.definitions.get(current.value.definition).catch(unlessUnreadable));
    await checkPublishable(control, graph, options);
    await checkAcyclic(control, graph);
    await ownAssets(control, graph, options.takeAssets);
    if (current) await notePublishedBaseline(control, graph.name, current.value);
    await listVariables(records, variablesOf(graph));
    await records.definitions.putFiles(definition);
    await records.definitions.put(definition);
    await records.published.put(keys.published(graph.name, hash), { ...places, needs }, ordered);
    const isSame = current?.value.definition === hash;
    const record = {
      definition: hash,
      adopted_at_ms: isSame ? current.value.adopted_at_ms : world.clock.now(),
      published_by: publisherOf(options, current?.value),
      ...places,
      schedule: scheduleRecordOf(graph, current?.value.schedule, world.clock.now()),
      max_active_runs: graph.maxActiveRuns,
      sources:
        graph.trigger || graph.refresh ? "followed" : graph.sources.length > 0 || graph.keying ? "read" : undefined,
      alerts: graph.alerts.length === 0 ? undefined : isTimed ? "timed" : "runs",
      paused: current?.value.paused,
    } as const;
    if ((await records.graphs.update(key, record, current?.revision ?? 0)) === "conflict") continue;
    await notePublishedBaseline(control, graph.name, record);
    if (published) await releaseDropped(control, published, graph);
    if (!isSame)
      await leaveReceipt(control, { kind: "publish", graph: graph.name, definition: hash }, { kind: "applied" });
    return !isSame;
  }
}

/** Unpublishes a graph, which stops its schedule. Its history and assets stay, and its active runs continue. */
export async function unpublish(control: Control, graph: string): Promise<Receipt> {
  const request = { kind: "unpublish", graph } as const;
  if (!(await graphRecord(control, graph))) return refuse(control, request, await notPublished(control, graph));
  await control.records.graphs.delete(keys.graph(graph));
  return leaveReceipt(control, request, { kind: "applied" });
}
