// From a dbt project to nodes, which `import dbt` prints and `dbt()` adds.
import { posix } from "node:path";
import { UserError } from "../model/errors.js";
import { limits } from "../model/limits.js";
import { clauses, didYouMean, quote } from "../model/text.js";
import { argvOf, type Call, literal, type Surroundings, selectorOf, testsKey } from "./call.js";
import { ancestorsOf, isBuilt, type Manifest, type Resource } from "./manifest.js";
import { nameAll, respell } from "./names.js";
import type { DbtOptions } from "./options.js";
import { type Project, selectionFlags } from "./project.js";
import { readsIn } from "./reads.js";

/** Its keys are spelled alike in TOML and in a script. */
export interface DbtNode {
  readonly name: string;
  readonly description?: string | undefined;
  readonly produces?: string | readonly string[];
  readonly checks?: string | undefined;
  readonly severity?: "error" | "warn" | undefined;
  readonly consumes?: readonly string[] | undefined;
  readonly tags?: readonly string[] | undefined;
  readonly pool?: string;
  readonly cwd?: string;
  readonly reads?: readonly string[];
  readonly operator: "subprocess" | "shell";
  readonly params: object;
}

const isTest = ({ resource_type }: Resource): boolean => resource_type === "test";
const isSource = ({ resource_type }: Resource): boolean => resource_type === "source";
const warnsOnly = ({ config }: Resource): boolean => config?.severity?.toLowerCase() === "warn";
const sourceName = ({ source_name, name }: Resource): string => `${source_name}.${name}`;
const listed = (names: readonly string[]): string[] | undefined => (names.length > 0 ? [...new Set(names)] : undefined);

const labelsOf = ({ description, tags = [] }: Resource): Pick<DbtNode, "description" | "tags"> => ({
  description: description?.trim() || undefined,
  tags: listed(tags.map((tag) => tag.replace(/[\s,\p{Cc}]+/gu, "_").slice(0, 100)).filter(Boolean)),
});

function checkSources({ resources }: Manifest, sources: DbtOptions["sources"] = {}): void {
  const known = [...resources.values()].filter(isSource).map(sourceName);
  const unknown = Object.keys(sources).find((name) => !known.includes(name));
  if (unknown === undefined) return;
  const hint = didYouMean(unknown, known) ?? "name one as SOURCE.TABLE";
  throw new UserError(clauses(`the dbt project has no source ${quote(unknown)}`, hint));
}

/** As in `dbt build`, a test of several parents holds back what is made from the last of them. */
function subjectOf(manifest: Manifest, test: Resource, parents: readonly Resource[]): Resource | undefined {
  if (parents.length < 2) return parents[0];
  const earlier = new Set(parents.flatMap((parent) => ancestorsOf(manifest, parent, () => true)));
  const last = parents.filter((parent) => !earlier.has(parent));
  return last.find(({ unique_id }) => unique_id === test.attached_node) ?? last[0];
}

class Translation {
  private readonly built: Resource[];
  private readonly tests: Resource[];
  private readonly unitTests: Resource[];
  /** The sources that have tests. A check needs an asset, so each is one. */
  private readonly tested: Resource[];
  private readonly names: ReadonlyMap<Resource, string>;
  private readonly reads: ReturnType<typeof readsIn>;

  constructor(
    private readonly project: Project,
    private readonly options: DbtOptions,
    private readonly graph: Surroundings,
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
    const parents = options.oneNode ? [] : this.tests.flatMap((test) => ancestorsOf(manifest, test, () => false));
    this.tested = [...new Set(parents.filter(isSource))];
    const lengthMax = limits.nameBytes - graph.name.length;
    this.names = nameAll(
      [...this.tested, ...this.built, ...this.tests],
      manifest.project,
      options.prefix ?? "",
      lengthMax,
    );
    this.reads = readsIn(project);
  }

  private nameOf = (resource: Resource): string => this.names.get(resource) ?? "";

  /** The nearest ancestors that are assets, through those that are ephemeral or not selected. */
  private parentsOf(resource: Resource): Resource[] {
    const ancestors = ancestorsOf(this.project.manifest, resource, (each) => !this.names.has(each));
    return ancestors.filter((each) => this.names.has(each));
  }

  /** The assets that load the sources which it reads. */
  private loadersOf(resource: Resource): string[] {
    const reached = [resource, ...ancestorsOf(this.project.manifest, resource, (each) => !this.names.has(each))];
    return reached.filter(isSource).flatMap((source) => this.options.sources?.[sourceName(source)] ?? []);
  }

  private calling(
    code: readonly Resource[],
    call: Call,
  ): Pick<DbtNode, "pool" | "cwd" | "reads" | "operator" | "params"> {
    const { project, options, graph } = this;
    const dir = literal(posix.normalize(options.project));
    // A path that starts with "!" would be taken for an exclusion.
    const pathOf = (path: string): string => posix.join(dir, literal(path)).replace(/^!/, "./!");
    return {
      // A pool of their own, so that those that wait for a warehouse's one writer hold up nothing else.
      pool: "dbt",
      cwd: posix.isAbsolute(dir) ? dir : `{{ graph.dir }}/${dir}`,
      reads: this.reads(code).map(pathOf),
      operator: "subprocess",
      params: { argv: argvOf(project, options, graph, call), stdout: "log" },
    };
  }

  private alone(resource: Resource, companions: readonly Resource[], flags: readonly string[] = []) {
    const code = [resource, ...companions];
    const selection = ["--select", ...code.map(selectorOf), "--indirect-selection", "empty"];
    return this.calling(code, { expected: new Map([[this.nameOf(resource), resource]]), selection, flags });
  }

  private source(source: Resource): DbtNode {
    const [name, consumes] = [this.nameOf(source), listed(this.loadersOf(source))];
    return { name, ...labelsOf(source), produces: name, consumes, operator: "shell", params: { command: "true" } };
  }

  /** With its unit tests, which dbt runs ahead of it. */
  private asset(resource: Resource): DbtNode {
    const name = this.nameOf(resource);
    const consumes = listed([...this.parentsOf(resource).map(this.nameOf), ...this.loadersOf(resource)]);
    const unitTests = this.unitTests.filter(({ depends_on }) => depends_on?.nodes?.[0] === resource.unique_id);
    return { name, ...labelsOf(resource), produces: name, consumes, ...this.alone(resource, unitTests) };
  }

  /** A test of no asset is a plain task. */
  private check(test: Resource): DbtNode {
    const parents = this.parentsOf(test);
    const subject = subjectOf(this.project.manifest, test, parents);
    const warns = subject !== undefined && warnsOnly(test);
    return {
      name: this.nameOf(test),
      ...labelsOf(test),
      checks: subject && this.nameOf(subject),
      severity: warns ? "warn" : undefined,
      consumes:
        subject && listed([...parents.filter((each) => each !== subject).map(this.nameOf), ...this.loadersOf(test)]),
      ...this.alone(test, [], warns ? ["--fail-on-warn"] : []),
    };
  }

  eachModel(): DbtNode[] {
    return [
      ...this.tested.map((source) => this.source(source)),
      ...this.built.map((resource) => this.asset(resource)),
      ...this.tests.map((test) => this.check(test)),
    ];
  }

  /** An `error` test fails the build itself. A `warn` test would pass unseen, so a check shows what the build found. */
  oneNode(): DbtNode[] {
    const { built, tests, unitTests, options, project } = this;
    const name = `${options.prefix ?? ""}dbt_${respell(project.manifest.project)}`;
    const warning = tests.filter(warnsOnly).flatMap((test) => {
      const subject = subjectOf(project.manifest, test, this.parentsOf(test));
      return subject ? [{ test, subject }] : [];
    });
    const reported = [...built, ...warning.map(({ test }) => test)];
    const expected = new Map(reported.map((resource) => [this.nameOf(resource), resource]));
    // Without any selection dbt would take the project's default selector, and might leave out some of the assets.
    const selection = project.selected ? selectionFlags(options) : ["--select", "fqn:*"];
    const build: DbtNode = {
      name,
      description: ["dbt build", ...selectionFlags(options)].join(" "),
      produces: built.map(this.nameOf),
      consumes: listed([...built, ...tests].flatMap((resource) => this.loadersOf(resource))),
      ...this.calling([...built, ...tests, ...unitTests], {
        expected,
        selection,
        flags: ["--by-name"],
      }),
    };
    const checks = warning.map(({ test, subject }): DbtNode => {
      const result = `upstream.${name}.${testsKey}.${this.nameOf(test)}`;
      const command = `test {{ ${result}.status }} = pass || { printf '%s\\n' {{ ${result}.message }} >&2; exit 1; }`;
      const checks = this.nameOf(subject);
      return {
        name: this.nameOf(test),
        ...labelsOf(test),
        checks,
        severity: "warn",
        operator: "shell",
        params: { command },
      };
    });
    return [build, ...checks];
  }
}

export function nodesOf(project: Project, options: DbtOptions, graph: Surroundings): DbtNode[] {
  if (!/^[a-z0-9_]*$/.test(options.prefix ?? ""))
    throw new UserError(`the prefix ${quote(options.prefix ?? "")} may hold only a-z, 0-9 and _`);
  checkSources(project.manifest, options.sources);
  const translation = new Translation(project, options, graph);
  return options.oneNode ? translation.oneNode() : translation.eachModel();
}
