import { resolve } from "node:path";
import { varsForParsing } from "../../dbt/import/command-line.js";
import { loadProject } from "../../dbt/import/load-project.js";
import { dbtNodes } from "../../dbt/import/nodes.js";
import type { DbtOptions } from "../../dbt/import/options.js";
import { type BundleRuntime, runtimeKey } from "../../definition/typescript/bundle/bundle.js";
import type { PartitionKind } from "../../execution/functions/context.js";
import { captureStack, draftOf } from "../../execution/functions/draft.js";
import { checkOptions } from "../../state/validate.js";
import { UserError } from "../../util/errors.js";
import type { Graph, GraphOptions } from "./types.js";

/** The type of each option, checked at run time since freshet does not type-check a graph's file. */
const optionKinds = {
  project: "string",
  oneNode: "boolean",
  select: "string",
  exclude: "string",
  target: "string",
  prefix: "string",
  sources: "object",
  ignoreEnv: "any",
  manifest: "string",
} as const satisfies Record<keyof DbtOptions, string>;

/** Returns the graph file's folder. Outside a function runner, as in a user's test, it returns the working folder. */
function graphFolder(): string {
  const runtime = (globalThis as Record<symbol, BundleRuntime | undefined>)[Symbol.for(runtimeKey)];
  const file = runtime?.file("graph") as { meta: { dirname: string } } | undefined;
  return file?.meta.dirname ?? process.cwd();
}

/**
 * Adds a dbt project's models, seeds and snapshots to a graph as assets, and its tests as checks.
 *
 * ```ts
 * export default dbt(graph({ name: "shop", partition: "daily" }), { project: "warehouse" })
 *   .task("notify", { after: ["orders"] }, shell({ command: "./notify.sh" }));
 * ```
 */
export function dbt<Kind extends PartitionKind, Assets, Nodes, Vars, Keyed>(
  graph: Graph<Kind, Assets, Nodes, Vars, Keyed>,
  options: DbtOptions,
): Graph<Kind, Assets & Record<string, unknown>, Nodes & Record<string, unknown>, Vars, Keyed> {
  const draft = draftOf(graph);
  if (!draft || !options?.project)
    throw new UserError('dbt takes a graph and a project: dbt(graph({ name: "shop" }), { project: "warehouse" })');
  checkOptions("dbt's options", options, optionKinds);
  if (options.ignoreEnv !== undefined && !Array.isArray(options.ignoreEnv))
    throw new UserError(`dbt's option "ignoreEnv" must be a list of names`);
  const folder = graphFolder();
  const manifest = options.manifest === undefined ? undefined : resolve(folder, options.manifest);
  const graphOptions = { ...(draft.options as GraphOptions) };
  const kind = String(graphOptions.partition ?? "none").toLowerCase();
  const hasKeys = (graphOptions.keys ?? graphOptions.keysFrom) !== undefined;
  const key = hasKeys ? String(graphOptions.keys?.[0] ?? "key") : undefined;
  const parsing = varsForParsing(kind, key, { ...graphOptions.vars });
  const project = loadProject(resolve(folder, options.project), options, manifest, { ...parsing, usesCache: true });
  if (project.warning) process.stderr.write(`warning: ${project.warning}\n`);

  const nodes = dbtNodes(project, options, {
    name: String(graphOptions.name),
    hasBounds: kind !== "none",
    hasKeys,
    vars: Object.keys(graphOptions.vars ?? {}),
  });
  // Partitions share the warehouse's tables, so one run must not rebuild a model between the steps of another.
  Object.assign(draft, { options: { ...graphOptions, maxActiveRuns: graphOptions.maxActiveRuns ?? 1 } });
  const site = captureStack(dbt);
  for (const { name, produces, checks, operator, params, reads_env, ignore_env, warn_on, ...alike } of nodes) {
    const respelled = Object.entries({ readsEnv: reads_env, ignoreEnv: ignore_env, warnOn: warn_on });
    const rest = { ...alike, ...Object.fromEntries(respelled.filter(([, value]) => value !== undefined)) };
    const body = { operator, params };
    if (Array.isArray(produces)) draft.nodes.push({ kind: "assets", name, options: { ...rest, produces }, body, site });
    else if (checks) draft.nodes.push({ kind: "check", name, options: { ...rest, checks }, body, site });
    else draft.nodes.push({ kind: produces ? "asset" : "task", name, options: rest, body, site });
  }
  return graph as ReturnType<typeof dbt<Kind, Assets, Nodes, Vars, Keyed>>;
}
