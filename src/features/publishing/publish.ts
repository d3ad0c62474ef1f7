// Publishes and unpublishes graphs, with the checks that may refuse a definition.

import type { Graph } from "../../core/graph/graph.js";
import { weekdayNames } from "../../core/partitions/calendar.js";
import type { Directories, GraphRecord, ScheduleRecord } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { cronAmbiguity, cronFields } from "../../core/schedules/cron-ambiguity.js";
import type { Definition } from "../../definition/definition.js";
import { lastDefinition } from "../../engine/sources/producers.js";
import { pythonUseOf, recordPython, recordVariables } from "../../storage/records/env-variables.js";
import { noSync } from "../../storage/records/records.js";
import { UserError } from "../../util/errors.js";
import { ownAssets, productionOwner, releaseDropped } from "../assets/owners.js";
import type { AppContext } from "../context.js";
import { checkPoolsAgree } from "../pools/agreement.js";
import { bind } from "../renames/bind.js";
import { type Receipt, recordRequest, refuse } from "../runs/operation.js";
import { ExpectedFiles } from "../staleness/expected-files.js";
import { observePublished } from "../staleness/observe-published.js";
import { variablesOf } from "../staleness/task-environment.js";
import { checkAcyclic } from "./cycles.js";
import { checkDropped } from "./followed-assets.js";
import { graphRecordOf } from "./graph-record.js";
import { checkMappings } from "./mappings.js";
import { ProductionError } from "./production-error.js";
import { notPublishedMessage } from "./published.js";
import { checkShipsNoSecrets } from "./shipped-secrets.js";

export interface PublishOptions {
  readonly takeAssets: boolean;
  readonly force: boolean;
  readonly by?: "publish" | "dev";
  /** The graphs that are published in the same command. */
  readonly together?: readonly Graph[];
}

const describePartitioning = ({ partitioning: { kind, timezone, weekStart }, keying }: Graph): string =>
  `${kind} partitions${weekStart ? ` from ${weekdayNames[weekStart]}` : ""} in ${timezone}${keying ? ", with keys" : ""}`;

/** Refuses a change of partitioning, after which the existing partitions would stand for other periods. */
async function checkPartitioning(app: AppContext, graph: Graph, published: Graph | undefined): Promise<void> {
  const last = await lastDefinition(app.records, graph.name);
  if (last === undefined) return;
  const before = published ?? (await app.records.definitions.tryGet(last));
  const [had, has] = [before && describePartitioning(before), describePartitioning(graph)];
  if (had && had !== has)
    throw new UserError(
      `${graph.name} has runs for ${had}, and this definition has ${has}; give the graph a new name, or publish with --force`,
    );
}

/** Refuses an ambiguous cron expression, unless it is already published and so keeps its meaning. */
function checkSchedule({ name, schedule }: Graph, before: ScheduleRecord | undefined): void {
  if (!schedule || (before && cronFields(before.cron).join() === cronFields(schedule.text).join())) return;
  const found = cronAmbiguity(schedule);
  if (found) throw new UserError(`${name} is not published, since its schedule ${found.problem}; ${found.hint}`);
}

/** Keeps `dev` from replacing a production graph. A graph whose publisher is unknown may be one. */
function checkDevMayReplace({ name }: Graph, current: GraphRecord | undefined): void {
  if (!current || current.published_by === "dev") return;
  const [how, force] =
    current.published_by === "unknown"
      ? ['by a command that may have been "freshet publish"', 'add --force once if only "dev" has published it']
      : ['with "freshet publish"', "add --force"];
  throw new ProductionError(
    `${name} was published ${how}, and "dev" would replace it permanently; give "dev" a branch with --branch, or ${force}`,
  );
}

/** How many needed files are recorded. Any further node learns of its missing file only when its task fails. */
const needsMax = 1000;

/** Lists the files that nodes need in `graph.work`. A fleet has none, since its workers do not rely on that folder. */
async function needsOf(app: AppContext, graph: Graph, { work }: Directories): Promise<Directories["needs"]> {
  if (app.records.store.queue) return undefined;
  // A file in `graph.dir` is either shipped or checked separately.
  const expected = new ExpectedFiles(app, graph, { dir: "/dev/null", work });
  const needs: [string, string][] = [];
  for (const node of graph.nodes) {
    const path = await expected.neededInWork(node);
    if (path !== undefined && needs.push([node.name, path]) === needsMax) break;
  }
  return needs.length > 0 ? needs : undefined;
}

/** Runs only the checks, so that several graphs can be checked before any is published. @throws UserError */
export async function checkPublishable(app: AppContext, graph: Graph, options: PublishOptions): Promise<void> {
  const current = await app.records.getGraph(graph.name);
  if (options.by === "dev" && !options.force) checkDevMayReplace(graph, current);
  checkSchedule(graph, current?.schedule);
  if (options.force) return;
  const owner = options.by === "dev" && options.takeAssets && (await productionOwner(app, graph));
  if (owner)
    throw new ProductionError(
      `${graph.name} would take assets from ${owner}, which "dev" did not publish; give "dev" a store of its own with --store, or add --force`,
    );
  const published = current && (await app.records.definitions.tryGet(current.definition));
  await checkPartitioning(app, graph, published);
  await checkPoolsAgree(app.records, graph, options.together ?? []);
  await checkMappings(app.records, graph, options.together ?? []);
  await checkDropped(app, graph, options.together ?? [], options.takeAssets);
}

/** Makes a definition its graph's current one. Returns false if it already was. */
export async function publish(
  app: AppContext,
  given: Definition,
  dirs: Directories,
  options: PublishOptions,
): Promise<boolean> {
  const { records, platform } = app;
  const key = storeKeys.graph(given.graph.name);
  checkShipsNoSecrets(given);
  const needs = await needsOf(app, given.graph, dirs);
  for (;;) {
    const current = await records.graphs.get(key);
    const binding = await bind(app, given, options);
    const { definition } = binding;
    const { graph, hash } = definition;
    // An unreadable definition is no error here, since publishing is how a missing or too new one gets replaced.
    const published = current && (await records.definitions.tryGet(current.value.definition));
    await checkPublishable(app, graph, options);
    await checkAcyclic(app, graph);
    await ownAssets(app, graph, options.takeAssets);
    await observePublished(app, graph.name);
    await recordVariables(records, variablesOf(graph));
    const python = pythonUseOf(graph, dirs);
    if (python) await recordPython(records, graph.id, python, { replaces: true });
    await records.definitions.putFiles(definition);
    await records.definitions.put(definition);
    if (!(await binding.record())) continue;
    await records.published.put(storeKeys.published(graph.name, hash), { ...dirs, needs }, noSync);
    await observePublished(app, graph.name, definition);
    const isSame = current?.value.definition === hash;
    const { by = "publish" } = options;
    // A forced `dev` is recorded as such, so that the next `dev` needs --force too.
    const isForcedDev =
      by === "dev" && current !== undefined && !["dev", "unknown"].includes(current.value.published_by);
    const record = graphRecordOf(
      definition,
      dirs,
      current?.value,
      isForcedDev ? "forced_dev" : by,
      platform.clock.now(),
    );
    if ((await records.graphs.update(key, record, current?.revision ?? 0)) === "conflict") continue;
    if (published) await releaseDropped(app, published, graph);
    if (!isSame)
      await recordRequest(app, { kind: "publish", graph: graph.name, definition: hash }, { kind: "applied" });
    return !isSame;
  }
}

/** Unpublishes a graph, which stops its schedule. Its history and assets stay, and its active runs continue. */
export async function unpublish(app: AppContext, graph: string): Promise<Receipt> {
  const request = { kind: "unpublish", graph } as const;
  if (!(await app.records.getGraph(graph))) return refuse(app, request, await notPublishedMessage(app, graph));
  await app.records.graphs.delete(storeKeys.graph(graph));
  return recordRequest(app, request, { kind: "applied" });
}
