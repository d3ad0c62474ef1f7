// Translates a dbt project into nodes, which `import dbt` prints and `dbt()` adds to a graph.

import { posix } from "node:path";
import { limits } from "../../core/limits.js";
import { groupBy, pushTo } from "../../util/collections/get-or-create.js";
import { UserError } from "../../util/errors.js";
import { clauses, didYouMean, quote } from "../../util/text.js";
import { dependencyFinder } from "../project/dependencies.js";
import { ignoredVariables, warehouseVariables } from "../project/environment.js";
import { builtParentsOf, guardFlags, isOptional } from "../project/guards.js";
import {
  ancestorsOf,
  idsOf,
  isBuilt,
  isEphemeral,
  isSource,
  isTest,
  type Manifest,
  parentsOf,
  type Resource,
} from "../project/manifest.js";
import { allSecrets } from "../project/secrets.js";
import { Blocking } from "./blocking.js";
import {
  argvOf,
  type DbtCall,
  escapeTemplate,
  type GraphFacts,
  narrowingSelector,
  selectorOf,
  testsKey,
  warnedStatus,
} from "./command-line.js";
import { type Project, selectionFlags } from "./load-project.js";
import { nameAll, toNodeName } from "./names.js";
import type { DbtOptions } from "./options.js";
import { readsOf, readsOfAll } from "./reads.js";

/** A node, with the field names that it has in TOML. */
export interface DbtNode {
  readonly name: string;
  readonly description?: string;
  readonly produces?: string | readonly string[];
  readonly checks?: string;
  readonly severity?: "error" | "warn";
  readonly warn_on?: number;
  readonly consumes?: readonly string[];
  readonly after?: readonly string[];
  readonly blocks?: readonly string[];
  readonly tags?: readonly string[];
  readonly pool?: string;
  readonly cwd?: string;
  readonly reads?: readonly string[];
  readonly reads_env?: readonly string[];
  readonly ignore_env?: readonly string[];
  readonly operator: "subprocess" | "shell";
  readonly params: object;
}

const warnsOnly = ({ config }: Resource): boolean => config?.severity?.toLowerCase() === "warn";
const sourceName = ({ source_name, name }: Resource): string => `${source_name}.${name}`;
const uniqueOrNone = (names: readonly string[]): string[] | undefined =>
  names.length > 0 ? [...new Set(names)] : undefined;

const labelsOf = ({ description, tags = [] }: Resource): Pick<DbtNode, "description" | "tags"> => ({
  description: description?.trim() || undefined,
  tags: uniqueOrNone(tags.map((tag) => tag.replace(/[\s,\p{Cc}]+/gu, "_").slice(0, 100)).filter(Boolean)),
});

function checkSources({ resources }: Manifest, sources: DbtOptions["sources"] = {}): void {
  const known = [...resources.values()].filter(isSource).map(sourceName);
  const unknown = Object.keys(sources).find((name) => !known.includes(name));
  if (unknown === undefined) return;
  const hint = didYouMean(unknown, known) ?? "name one as SOURCE.TABLE";
  throw new UserError(clauses(`the dbt project has no source ${quote(unknown)}`, hint));
}

/** Returns the asset that a test checks. For a test with several parents, that is the one furthest downstream. */
function subjectOf(manifest: Manifest, test: Resource, parents: readonly Resource[]): Resource | undefined {
  if (parents.length < 2) return parents[0];
  const earlier = new Set(parents.flatMap((parent) => ancestorsOf(manifest, parent)));
  const last = parents.filter((parent) => !earlier.has(parent));
  return last.find(({ unique_id }) => unique_id === test.attached_node) ?? last[0];
}

class Translation {
  private readonly built: Resource[];
  private readonly tests: Resource[];
  private readonly unitTests: Resource[];
  /** The sources that have tests. Each becomes an asset, because a check needs one. */
  private readonly testedSources: Resource[];
  private readonly names: ReadonlyMap<Resource, string>;
  /** The unit tests of ephemeral models. They get their own nodes, since those models have none. */
  private readonly inlinedTests: Resource[];
  private readonly unitTestsOf: ReadonlyMap<string | undefined, Resource[]>;
  private readonly testsBySelector: ReadonlyMap<string, Resource[]>;
  /** For each asset, the resources whose nodes consume it. */
  private readonly consumers = new Map<Resource, Resource[]>();
  private readonly blocking: Blocking;
  private readonly dependenciesOf: ReturnType<typeof dependencyFinder>;

  constructor(
    private readonly project: Project,
    private readonly options: DbtOptions,
    private readonly graph: GraphFacts,
  ) {
    const { manifest, selected } = project;
    const chosen = [...manifest.resources.values()].filter(({ unique_id }) => selected?.has(unique_id) ?? true);
    this.built = chosen.filter(isBuilt);
    this.tests = chosen.filter(isTest);
    this.unitTests = chosen.filter(({ resource_type }) => resource_type === "unit_test");
    if (this.built.length === 0) {
      throw new UserError(
        selected
          ? 'the selection holds no model, seed or snapshot; try it with "dbt ls"'
          : "the dbt project has no enabled model, seed or snapshot; add one",
      );
    }
    const parents = options.oneNode ? [] : this.tests.flatMap((test) => parentsOf(manifest, test));
    this.testedSources = [...new Set(parents.filter(isSource))];
    this.unitTestsOf = groupBy(this.unitTests, ({ depends_on }) => depends_on?.nodes?.[0]);
    this.inlinedTests = chosen.filter(isEphemeral).flatMap(({ unique_id }) => this.unitTestsOf.get(unique_id) ?? []);
    const named = (resources: readonly Resource[]): Map<Resource, string> =>
      nameAll(resources, manifest.project, options.prefix ?? "", limits.nameBytes - graph.name.length);
    const others = [...this.testedSources, ...this.built, ...this.tests];
    // If a unit test shares its name with another resource, the other keeps the name, and so its history.
    this.names = new Map([...named([...others, ...this.inlinedTests]), ...named(others)]);
    this.testsBySelector = groupBy([...manifest.resources.values()].filter(isTest), selectorOf);
    for (const each of [...this.built, ...this.tests, ...this.inlinedTests])
      for (const input of this.inputsOf(each)) pushTo(this.consumers, input, each);
    this.blocking = new Blocking(manifest, (resource) => this.names.has(resource));
    this.dependenciesOf = dependencyFinder(project);
  }

  private nameOf = (resource: Resource): string => this.names.get(resource) ?? "";

  /** Returns the nearest ancestors that are assets, looking through ephemeral and unselected ones. */
  private inputsOf(resource: Resource): Resource[] {
    const ancestors = ancestorsOf(this.project.manifest, resource, (each) => !this.names.has(each));
    return ancestors.filter((each) => this.names.has(each));
  }

  /** Returns the assets that load the dbt sources that a resource reads. */
  private loadersOf(resource: Resource): string[] {
    const reached = [resource, ...ancestorsOf(this.project.manifest, resource, (each) => !this.names.has(each))];
    return reached.filter(isSource).flatMap((source) => this.options.sources?.[sourceName(source)] ?? []);
  }

  /** Returns the fields of a node that calls dbt to run the resources in `code`. */
  private callFields(code: readonly Resource[], call: DbtCall): Omit<DbtNode, "name"> {
    const { project, options, graph } = this;
    const { manifest, packages } = project;
    const from = posix.normalize(options.project);
    const found = this.dependenciesOf(code);
    const isAll = options.oneNode && !project.selected;
    const reads = isAll ? readsOfAll(found, from, project.dir, packages[0]) : readsOf(found, from);
    const ignored = [...(options.ignoreEnv ?? []), ...ignoredVariables(manifest, code)];
    const variables = [...[...found.variables].sort(), ...warehouseVariables(Boolean(options.target))];
    const optional = [...call.expected.values()].filter((resource) => isOptional(manifest, resource));
    const flags = [...(call.flags ?? []), ...guardFlags({ optional: idsOf(optional) })];
    return {
      // dbt tasks have their own pool, so that waiting for a single-writer warehouse blocks no other task.
      pool: "dbt",
      cwd: posix.isAbsolute(from) ? escapeTemplate(from) : `{{ graph.dir }}/${escapeTemplate(from)}`,
      // A path that starts with "!" would be read as an exclusion.
      reads: reads.map((path) => escapeTemplate(path).replace(/^!/, "./!")),
      reads_env: uniqueOrNone(variables.filter((name) => !ignored.includes(name))),
      ignore_env: uniqueOrNone(ignored),
      operator: "subprocess",
      params: { argv: argvOf(project, options, graph, { ...call, flags }), stdout: "log" },
    };
  }

  private singleCallFields(resource: Resource, companions: readonly Resource[], own: readonly string[] = []) {
    const code = [resource, ...companions];
    const selection = ["--select", ...code.map(selectorOf), "--indirect-selection", "empty"];
    const flags = [...own, ...guardFlags({ parents: builtParentsOf(this.project.manifest, resource) })];
    return this.callFields(code, { expected: new Map([[this.nameOf(resource), resource]]), selection, flags });
  }

  private source(source: Resource): DbtNode {
    const [name, consumes] = [this.nameOf(source), uniqueOrNone(this.loadersOf(source))];
    return { name, ...labelsOf(source), produces: name, consumes, operator: "shell", params: { command: "true" } };
  }

  /** Returns the node of a model, seed or snapshot. It includes the unit tests, which dbt runs first. */
  private asset(resource: Resource, flags: readonly string[]): DbtNode {
    const name = this.nameOf(resource);
    const consumes = uniqueOrNone([...this.inputsOf(resource).map(this.nameOf), ...this.loadersOf(resource)]);
    const unitTests = this.unitTestsOf.get(resource.unique_id) ?? [];
    const call = this.singleCallFields(resource, unitTests, flags);
    return { name, ...labelsOf(resource), produces: name, consumes, ...call };
  }

  /** Returns a test's `blocks`: how what dbt skips differs from `usual`, which any check would block. */
  private blocksOf(test: Resource, usual: readonly Resource[]): string[] | undefined {
    const skipped = this.blocking.blockedBy(test);
    const blocked = new Set(usual);
    return uniqueOrNone([
      ...skipped.first.filter((each) => !blocked.has(each)).map(this.nameOf),
      ...usual.filter((each) => !skipped.has(each)).map((each) => `!${this.nameOf(each)}`),
    ]);
  }

  /** Returns the node of a data test. A test that belongs to no asset becomes a plain task. */
  private check(test: Resource, subjects: ReadonlyMap<Resource, Resource | undefined>): DbtNode {
    const subject = subjects.get(test);
    const warns = subject !== undefined && warnsOnly(test);
    const others = this.inputsOf(test).filter((each) => each !== subject);
    const inputs = uniqueOrNone([...others.map(this.nameOf), ...this.loadersOf(test)]);
    const consumers = subject && !warns ? (this.consumers.get(subject) ?? []) : [];
    const hasNamesake = (this.testsBySelector.get(selectorOf(test))?.length ?? 0) > 1;
    const flags = warns ? ["--fail-on-warn"] : [];
    if (hasNamesake) flags.push(`--within=${narrowingSelector(test, parentsOf(this.project.manifest, test))}`);
    const usual = consumers.filter((each) => subjects.get(each) !== subject);
    return {
      name: this.nameOf(test),
      ...labelsOf(test),
      checks: subject && this.nameOf(subject),
      severity: warns ? "warn" : undefined,
      // dbt stops when a test cannot run, whatever its severity.
      warn_on: warns ? warnedStatus : undefined,
      consumes: subject && inputs,
      after: subject ? undefined : inputs,
      blocks: this.blocksOf(test, usual),
      ...this.singleCallFields(test, [], flags),
    };
  }

  /** Returns the node of an ephemeral model's unit test. It selects the model too, or dbt would not run the test. */
  private inlinedTest(test: Resource): DbtNode {
    return {
      name: this.nameOf(test),
      ...labelsOf(test),
      after: uniqueOrNone([...this.inputsOf(test).map(this.nameOf), ...this.loadersOf(test)]),
      blocks: this.blocksOf(test, []),
      ...this.singleCallFields(test, parentsOf(this.project.manifest, test).slice(0, 1)),
    };
  }

  eachModel(): DbtNode[] {
    const { manifest, selected } = this.project;
    const subjects = new Map(this.tests.map((test) => [test, subjectOf(manifest, test, this.inputsOf(test))]));
    // Only one node checks that no disabled resource was enabled: the last, whose failure blocks the fewest.
    const watcher = this.built.findLast((each) => !this.consumers.get(each)?.some(isBuilt));
    const absent = selected
      ? []
      : [...manifest.disabled].filter((id) => /^(model|seed|snapshot|function|test)\./.test(id));
    return [
      ...this.testedSources.map((source) => this.source(source)),
      ...this.built.map((resource) => this.asset(resource, resource === watcher ? guardFlags({ absent }) : [])),
      ...this.tests.map((test) => this.check(test, subjects)),
      ...this.inlinedTests.map((test) => this.inlinedTest(test)),
    ];
  }

  /**
   * Returns one node that builds everything. An `error` test fails that build, but a `warn` test would go unnoticed, so
   * each of those gets a check that reports its result.
   */
  oneNode(): DbtNode[] {
    const { built, tests, unitTests, options, project } = this;
    const name = `${options.prefix ?? ""}dbt_${toNodeName(project.manifest.project)}`;
    const warning = tests.filter(warnsOnly).flatMap((test) => {
      const subject = subjectOf(project.manifest, test, this.inputsOf(test));
      return subject ? [{ test, subject }] : [];
    });
    const reported = [...built, ...warning.map(({ test }) => test)];
    const expected = new Map(reported.map((resource) => [this.nameOf(resource), resource]));
    // Without a selection, dbt would use the project's default selector, which might leave out some assets.
    const selection = project.selected ? selectionFlags(options) : ["--select", "fqn:*"];
    const build: DbtNode = {
      name,
      description: ["dbt build", ...selectionFlags(options)].join(" "),
      produces: built.map(this.nameOf),
      consumes: uniqueOrNone([...built, ...tests].flatMap((resource) => this.loadersOf(resource))),
      ...this.callFields([...built, ...tests, ...unitTests], { expected, selection, flags: ["--by-name"] }),
    };
    const checks = warning.map(({ test, subject }): DbtNode => {
      const result = `upstream.${name}.${testsKey}.${this.nameOf(test)}`;
      const command = `test {{ ${result}.status }} = pass || { printf '%s\\n' {{ ${result}.message }} >&2; exit 1; }`;
      const check = { name: this.nameOf(test), ...labelsOf(test), checks: this.nameOf(subject) };
      return { ...check, severity: "warn", operator: "shell", params: { command } };
    });
    return [build, ...checks];
  }
}

export function dbtNodes(project: Project, options: DbtOptions, graph: GraphFacts): DbtNode[] {
  if (!/^[a-z0-9_]*$/.test(options.prefix ?? ""))
    throw new UserError(`the prefix ${quote(options.prefix ?? "")} may hold only a-z, 0-9 and _`);
  checkSources(project.manifest, options.sources);
  const translation = new Translation(project, options, graph);
  const secrets = allSecrets(project.dir);
  // dbt has already rendered each `env_var` in a description.
  return (options.oneNode ? translation.oneNode() : translation.eachModel()).map((node) =>
    node.description ? { ...node, description: secrets.mask(node.description) } : node,
  );
}
