// Finds what a dbt node's result depends on: files, entries of YAML files, and environment variables.

import { existsSync } from "node:fs";
import { posix, resolve } from "node:path";
import { entryName } from "../../core/dbt/entry-paths.js";
import { entryIn, projectFile, type YamlTable } from "../../core/dbt/yaml.js";
import { memoize } from "../../util/collections/memoize.js";
import { variablesIn } from "./environment.js";
import { type Mentions, mentionsIn } from "./jinja.js";
import { Macros } from "./macros.js";
import { ancestorsOf, isEphemeral, isSource, type Macro, type Manifest, parentsOf, type Resource } from "./manifest.js";
import { filesBelow, type Package, pathFrom, readYaml } from "./packages.js";

/** The dependencies of some resources. Paths are relative to the project's folder. */
export interface DbtDependencies {
  readonly files: Set<string>;
  /** YAML entries, by the file that contains them or by a folder in which any file may. */
  readonly entries: Map<string, Set<string>>;
  /** The same entries, by the files that contain them now. */
  readonly entriesByFile: Map<string, Set<string>>;
  readonly variables: Set<string>;
  /** The names passed to `var`. The empty string stands for a computed name. */
  readonly vars: Set<string>;
}

export interface ProjectTree {
  readonly dir: string;
  readonly manifest: Manifest;
  readonly packages: readonly [Package, ...Package[]];
}

const isYaml = (path: string): boolean => /\.ya?ml$/i.test(path);

const noDependencies = (): DbtDependencies => ({
  files: new Set(),
  entries: new Map(),
  entriesByFile: new Map(),
  variables: new Set(),
  vars: new Set(),
});

/** Adds a value to the set at `key`. Returns false if it was already there. */
function addTo(sets: Map<string, Set<string>>, key: string, value: string): boolean {
  const set = sets.get(key) ?? new Set();
  sets.set(key, set);
  return set.size < set.add(value).size;
}

/** Returns the section for a resource's type, in dbt_project.yml and in properties files. */
const sectionOf = ({ resource_type }: Resource): string =>
  resource_type === "test" ? "data_tests" : `${resource_type}s`;

/** Returns the names of a resource's entries in properties files. A generic test is in the entry of what it tests. */
function entriesOf(manifest: Manifest, resource: Resource): string[] {
  const { name, source_name = "", file_key_name, column_name } = resource;
  const parents = parentsOf(manifest, resource);
  if (isSource(resource)) return [entryName("sources", source_name, name)];
  if (resource.resource_type === "unit_test") return [entryName("unit_tests", parents[0]?.name ?? "")];
  const [, section, subject] = /^(\w+)\.(.+)$/s.exec(file_key_name ?? "") ?? [];
  if (section === undefined || subject === undefined) return [entryName(sectionOf(resource), name)];
  const column = column_name ? [column_name] : [];
  if (section !== "sources") return [entryName("tests", section, subject, ...column)];
  const tables = parents.filter((parent) => parent.source_name === subject);
  return tables.map((table) => entryName("tests", section, subject, table.name, ...column));
}

/** The facts about a project that all searches share, each computed once. */
class Index {
  readonly packages: ReadonlyMap<string, Package>;
  readonly macros: Macros;
  /** The `on-run-start` hooks, which run before every node. */
  readonly hooks: readonly Resource[];
  readonly exists = memoize((path: string) => existsSync(resolve(this.tree.dir, path)));
  readonly yaml = memoize((path: string): YamlTable => readYaml(resolve(this.tree.dir, path)) ?? {});
  readonly filesBelow = memoize((folder: string) => filesBelow(this.tree.dir, folder));
  readonly holdsYaml = memoize((folder: string) => this.filesBelow(folder).some(isYaml));

  constructor(readonly tree: ProjectTree) {
    const { manifest, packages } = tree;
    const [root, ...installed] = packages;
    this.packages = new Map([...installed.map((each) => [each.name, each] as const), [manifest.project, root]]);
    this.macros = new Macros(manifest, this.packages);
    this.hooks = [...manifest.resources.values()].filter(
      ({ resource_type, tags }) => resource_type === "operation" && tags?.includes("on-run-start"),
    );
  }
}

/** The search for the dependencies of one resource. */
class Search {
  readonly found: DbtDependencies = noDependencies();
  private readonly macros = new Set<Macro>();
  private readonly mentions: Mentions[] = [];
  /** The root project and the resource's own package. Both may configure the resource. */
  private readonly owners: Package[];

  constructor(
    private readonly index: Index,
    private readonly resource: Resource,
  ) {
    const own = index.packages.get(resource.package_name);
    this.owners = [...new Set([index.tree.packages[0], ...(own ? [own] : [])])];
  }

  private pathOf(owner: string, file: string): string | undefined {
    const dir = this.index.packages.get(owner)?.dir;
    return dir === undefined ? undefined : pathFrom(dir, file);
  }

  private addFile(owner: string, file: string): void {
    const path = this.pathOf(owner, file);
    if (path === undefined) return;
    this.found.files.add(path);
    // A new release of a package may add a macro that dispatch then prefers.
    if (owner !== this.index.tree.manifest.project && this.index.exists("package-lock.yml"))
      this.found.files.add("package-lock.yml");
  }

  private addEntry(file: string, entry: string): boolean {
    addTo(this.found.entriesByFile, file, entry);
    return addTo(this.found.entries, file, entry);
  }

  private addSetting(entry: string): void {
    for (const { dir, settings } of this.owners)
      if (this.addEntry(pathFrom(dir, projectFile), entry))
        this.follow(mentionsIn(entryIn(projectFile, settings, entry)));
  }

  private addMacros(ids: readonly string[] = []): void {
    for (const id of ids) {
      const macro = this.index.tree.manifest.macros.get(id);
      if (macro) this.macros.add(macro);
    }
  }

  private follow(mentions: Mentions, within?: Macro): void {
    const { macros, tree, exists } = this.index;
    const scope = [this.resource.package_name, ...(within ? [within.package_name] : [])];
    const isBuiltIn = within !== undefined && macros.isBuiltIn(within);
    for (const macro of macros.mentionedIn(mentions, scope, isBuiltIn)) this.macros.add(macro);
    if (isBuiltIn) return;
    this.mentions.push(mentions);
    const { literal, isComputed } = mentions.calls.var;
    for (const name of literal) this.addSetting(entryName("vars", name));
    if (isComputed) this.addSetting("vars");
    for (const name of [...literal, ...(isComputed ? [""] : [])]) this.found.vars.add(name);
    if ((isComputed || literal.size > 0) && exists("vars.yml")) this.addEntry("vars.yml", "all");
    // Descriptions reach the warehouse only with persist_docs.
    if (!Object.values(this.resource.config?.persist_docs ?? {}).includes(true)) return;
    for (const { name, package_name, original_file_path } of tree.manifest.docs) {
      const { literal: named } = mentions.calls.doc;
      if (named.has(name) || named.has(package_name)) this.addFile(package_name, original_file_path);
    }
  }

  /** Adds the resource's YAML entries by folder, since an entry may be added or moved without a new import. */
  private addProperties(): void {
    const { index, resource } = this;
    const [patcher = "", patch = resource.patch_path ?? ""] = resource.patch_path?.includes("://")
      ? resource.patch_path.split("://")
      : [index.tree.manifest.project];
    const known = [this.pathOf(resource.package_name, resource.original_file_path), this.pathOf(patcher, patch)];
    const paths = known.filter((path) => path !== undefined);
    const folders = this.owners
      .flatMap((owner) => owner.folders())
      .filter((folder) => index.holdsYaml(folder) || paths.some((path) => path.startsWith(`${folder}/`)));
    for (const entry of entriesOf(index.tree.manifest, resource)) {
      for (const folder of folders) addTo(this.found.entries, folder, entry);
      for (const file of paths.filter(isYaml)) {
        if (folders.some((folder) => file.startsWith(`${folder}/`))) addTo(this.found.entriesByFile, file, entry);
        else this.addEntry(file, entry);
        this.follow(mentionsIn(entryIn(file, index.yaml(file), entry)));
      }
    }
  }

  private addFixtures(): void {
    const { given = [], expect } = this.resource;
    const names = [...given, expect].flatMap((rows) => rows?.fixture ?? []);
    for (const folder of names.length > 0 ? this.owners.flatMap((owner) => owner.folders("test-paths")) : [])
      for (const file of this.index.filesBelow(folder))
        if (file.startsWith(`${folder}/fixtures/`) && names.includes(posix.parse(file).name))
          this.found.files.add(file);
  }

  run(): DbtDependencies {
    const { index, resource } = this;
    if (!isYaml(resource.original_file_path)) this.addFile(resource.package_name, resource.original_file_path);
    this.addSetting("settings");
    if (resource.resource_type !== "operation") {
      this.addSetting(entryName(sectionOf(resource), ...resource.fqn));
      this.addProperties();
      this.addFixtures();
    }
    if (resource.language !== "python") this.follow(mentionsIn(resource.raw_code));
    this.addMacros(resource.depends_on?.macros);
    for (const macro of index.macros.implicitFor(resource)) this.macros.add(macro);
    for (const macro of this.macros) {
      this.addFile(macro.package_name, macro.original_file_path);
      this.addMacros(macro.depends_on?.macros);
      this.follow(index.macros.mentionsOf(macro), macro);
    }
    for (const name of variablesIn(this.mentions)) this.found.variables.add(name);
    return this.found;
  }
}

/** Returns a function that finds the dependencies of a node, given the resources that the node runs. */
export function dependencyFinder(
  tree: ProjectTree,
  { hooks = true } = {},
): (resources: readonly Resource[]) => DbtDependencies {
  const index = new Index(tree);
  const search = memoize((resource: Resource) => new Search(index, resource).run());
  return (resources) => {
    // Ephemeral models and the names of sources become part of the node's own SQL.
    const inlined = resources.flatMap((resource) =>
      ancestorsOf(tree.manifest, resource, isEphemeral).filter((each) => isEphemeral(each) || isSource(each)),
    );
    const all: DbtDependencies = noDependencies();
    for (const resource of new Set([...resources, ...inlined, ...(hooks ? index.hooks : [])])) {
      const own = search(resource);
      for (const key of ["files", "variables", "vars"] as const) for (const name of own[key]) all[key].add(name);
      for (const key of ["entries", "entriesByFile"] as const)
        for (const [place, entries] of own[key]) for (const entry of entries) addTo(all[key], place, entry);
    }
    return all;
  };
}
