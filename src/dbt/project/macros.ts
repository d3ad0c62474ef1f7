import { groupBy } from "../../util/collections/get-or-create.js";
import { memoize } from "../../util/collections/memoize.js";
import { type Mentions, mentionsIn } from "./jinja.js";
import type { Macro, Manifest, Resource } from "./manifest.js";
import type { Package } from "./packages.js";

/** Finds the macros of a project and its packages that some dbt code may run, leaving out the built-in ones. */
export class Macros {
  private readonly byName: ReadonlyMap<string, Macro[]>;
  private readonly byPackage: ReadonlyMap<string, Macro[]>;
  /** Macros by the name that dispatches to them: `duckdb__hash` and `default__hash` are under `hash`. */
  private readonly byDispatch: ReadonlyMap<string | undefined, Macro[]>;
  private readonly adapters: readonly string[];
  /** The macros that override one of dbt's own. dbt may call them for any node. */
  private readonly overrides: readonly Macro[];

  constructor(
    private readonly manifest: Manifest,
    private readonly packages: ReadonlyMap<string, Package>,
  ) {
    const all = [...manifest.macros.values()];
    const own = all.filter((macro) => !this.isBuiltIn(macro));
    const builtIn = all.filter((macro) => this.isBuiltIn(macro));
    // An adapter may extend another adapter, and then inherits its macros.
    const parents = builtIn.map(({ package_name }) => package_name.replace(/^dbt_/, ""));
    this.adapters = [...new Set(["default", manifest.adapter ?? "default", ...parents])];
    this.byName = groupBy(own, ({ name }) => name);
    this.byPackage = groupBy(own, ({ package_name }) => package_name);
    const variants = own.filter(({ name }) => this.dispatchedAs(name) !== undefined);
    this.byDispatch = groupBy(variants, ({ name }) => this.dispatchedAs(name));

    const replaceable = new Set([
      ...["ref", "source", "config", "function"],
      ...builtIn
        .map(({ name }) => this.dispatchedAs(name) ?? name)
        .filter((name) => !/^(test|materialization)_/.test(name)),
    ]);
    const searched = JSON.stringify(packages.get(manifest.project)?.settings.dispatch ?? []);
    this.overrides = own.filter(({ name, package_name }) => {
      const dispatched = this.dispatchedAs(name);
      const applies = package_name === manifest.project || (dispatched && searched.includes(`"${package_name}"`));
      return applies && replaceable.has(dispatched ?? name);
    });
  }

  isBuiltIn = ({ package_name }: Macro): boolean => !this.packages.has(package_name);

  private dispatchedAs(name: string): string | undefined {
    const adapter = this.adapters.find((each) => name.startsWith(`${each}__`));
    return adapter && name.slice(adapter.length + 2);
  }

  readonly mentionsOf = memoize((macro: Macro) => mentionsIn(macro.macro_sql));

  private named(name: string, owners?: readonly string[]): Macro[] {
    return (this.byName.get(name) ?? []).filter(({ package_name }) => owners?.includes(package_name) ?? true);
  }

  /** Returns the macros that dbt calls for a resource although the resource's code does not name them. */
  implicitFor({ resource_type, package_name, config = {} }: Resource): Macro[] {
    const [, custom] = /^(?:\w+\.)?(\w+)$/.exec(config.strategy ?? "") ?? [];
    const materialized = config.materialized ?? (resource_type === "unit_test" ? "unit" : resource_type);
    return [
      ...this.overrides,
      ...["schema", "alias", "database"].flatMap((part) => this.named(`generate_${part}_name`, [package_name])),
      ...this.adapters.flatMap((adapter) => this.named(`materialization_${materialized}_${adapter}`)),
      ...this.named(`get_incremental_${config.incremental_strategy}_sql`),
      ...this.named(`snapshot_${custom}_strategy`),
    ];
  }

  /** Returns the macros that some code calls or passes on. A bare name is looked up in `scope` and the root project. */
  mentionedIn({ names, members, calls }: Mentions, scope: readonly string[], isBuiltIn: boolean): Macro[] {
    const owners = [this.manifest.project, ...scope];
    const ownersOf = (object: string): readonly string[] => (["context", "dbt"].includes(object) ? owners : [object]);
    const named = [
      ...[...names].flatMap((name) => this.named(name, owners)),
      ...members.flatMap(([object, name]) => this.named(name, ownersOf(object))),
      ...[...calls.dispatch.literal].flatMap((name) => this.byDispatch.get(name) ?? []),
    ];
    // `implicitFor` covers the macros that dbt's own macros look up by a computed name.
    if (isBuiltIn) return named;
    // Code that uses a whole package or the whole context as a value may call any macro in it.
    const whole = [...names].flatMap(ownersOf).flatMap((owner) => this.byPackage.get(owner) ?? []);
    return [...named, ...whole, ...(calls.dispatch.isComputed ? [...this.byDispatch.values()].flat() : [])];
  }
}
