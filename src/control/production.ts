// Keeps `freshet run` from replacing a daemon's results with those of other code, and reports where it has.
import { type Definition, hashOfCode } from "../definition/definition.js";
import { UserError } from "../model/errors.js";
import { shownName } from "../model/file-names.js";
import { fixedReads, hashReads } from "../model/footprint.js";
import { keys } from "../model/keys.js";
import type { Hashes, Places } from "../model/records.js";
import type { RunView } from "../model/run-view.js";
import { unlessUnreadable } from "../records/definitions.js";
import { leaseHolder, wasPublished } from "../records/holders.js";
import type { Control } from "./control.js";
import type { Explanation } from "./explanation.js";
import { productionOwner } from "./owners.js";
import { publishedPlaces } from "./places.js";
import { Planner } from "./plan.js";
import { graphRecord } from "./published.js";
import { publishedToday } from "./today.js";

/** Compares two definitions' code, ignoring published variables. An unreadable definition differs from any other. */
async function isSameCode({ records }: Control, published: string, hash: string): Promise<boolean> {
  if (published === hash) return true;
  const stored = await records.definitions.whole(published).catch(unlessUnreadable);
  return stored !== undefined && hashOfCode(stored) === hash;
}

/** Returns a file whose content is not in `others`. Names are no guide: they depend on where a command was typed. */
function fileOnlyIn(files: Hashes = {}, others: Hashes = {}): string | undefined {
  const known = new Set(Object.values(others));
  return Object.keys(files).find((name) => !known.has(files[name] ?? ""));
}

/** Returns a file that differs from the published one. Another checkout may have the same graph but other programs. */
async function differingFile(
  control: Control,
  { graph }: Definition,
  own: Places,
  published: Places,
): Promise<string | undefined> {
  const { disk } = control.world;
  const dir = published.origin ?? published.dir;
  if ((dir === own.dir && published.work === own.work) || !disk.stat(dir) || !disk.stat(published.work))
    return undefined;
  const [here, there] = [new Planner(control, graph, own), new Planner(control, graph, published)];
  const read = ({ places }: Planner): Promise<Hashes | undefined> =>
    hashReads(disk, graph, [...fixedReads(graph, places.origin ?? places.dir).keys()], places);
  const differing = (a?: Hashes, b?: Hashes): string | undefined => fileOnlyIn(a, b) ?? fileOnlyIn(b, a);
  for (const node of graph.nodes) {
    const name = differing((await here.expected.of(node)).found?.code, (await there.expected.of(node)).found?.code);
    if (name !== undefined) return shownName(name);
  }
  return differing(await read(here), await read(there));
}

/** Describes how a run from these files would differ from what a running daemon executes. */
async function departure(control: Control, definition: Definition, places: Places): Promise<string | undefined> {
  const { graph, hash } = definition;
  const record = (await graphRecord(control, graph.name))?.value;
  const daemon = record && (await leaseHolder(control.records, control.world, keys.daemonLease));
  if (!record || !daemon || (daemon.role === "dev" && record.published_by === "dev")) return undefined;
  const serves = `a daemon serves ${graph.name}`;
  if (!(await isSameCode(control, record.definition, hash)))
    return `${serves}, and this code differs from the published definition ${record.definition.slice(0, 12)}`;
  const published = await publishedPlaces(control, graph, record.definition);
  const file = published && (await differingFile(control, definition, places, published));
  return file && `${serves} from ${record.dir}, and ${file} differs from the one that it uses`;
}

async function takeover(control: Control, { graph }: Definition): Promise<string | undefined> {
  const owner = await productionOwner(control, graph);
  const daemon = owner && (await leaseHolder(control.records, control.world, keys.daemonLease));
  return daemon && `a daemon serves ${owner}, whose assets ${graph.name} would take`;
}

export interface Consent {
  readonly force?: boolean | undefined;
  /** Asks the user whether to continue. */
  readonly confirm?: ((problem: string) => Promise<boolean>) | undefined;
}

/** @throws UserError unless the code is the published code, no daemon serves the graph, or the user consents. */
export async function checkSparesProduction(
  control: Control,
  definition: Definition,
  places: Places,
  { force, confirm, takeAssets }: Consent & { readonly takeAssets: boolean },
): Promise<void> {
  if (force) return;
  const how = (await departure(control, definition, places)) ?? (takeAssets && (await takeover(control, definition)));
  if (!how) return;
  const problem = `${how}, so this run's results would take the place of production's`;
  if (await confirm?.(problem)) return;
  throw new UserError(
    `${problem}; try it on another store, publish it, or run it with --force (force: true in the library)`,
  );
}

/** Adds a remark to `why` if `freshet run` produced the result from code other than the published code. */
export async function withProvenance(control: Control, view: RunView, explanation: Explanation): Promise<Explanation> {
  const own = view.graph.byName.get(explanation.node);
  const record = own && view.currentRecordOf(own);
  const today = record && (await publishedToday(control, view.ref).catch(unlessUnreadable));
  if (!record || !today || record.marked) return explanation;
  const isTrial =
    !(await wasPublished(control.records, view.ref.graph, record.definition)) &&
    !(await isSameCode(control, today.hash, record.definition));
  if (!isTrial && view.run.file === undefined) return explanation;
  const node = today.graph.byName.get(explanation.node);
  const planner = new Planner(control, today.graph, today.places);
  const plan = node && (await planner.plan(view.ref.partition, { only: [node.name] }));
  // The node's own cause may be a changed upstream, so a change of code anywhere upstream counts.
  const differs = [...(plan?.values() ?? [])].some(({ isOfCode }) => isOfCode);
  if (!differs && !(isTrial && record.definition === view.run.definition)) return explanation;
  const from = view.run.file ?? `the definition ${record.definition.slice(0, 12)}`;
  return {
    ...explanation,
    reason: `${explanation.reason}\nThis result is not of the published code: its run was given ${from} by "freshet run"`,
    mend: differs && explanation.mend.length === 0 ? [today.mend] : explanation.mend,
  };
}
