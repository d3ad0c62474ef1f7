// Keeps a task from reading another partition's data. Partitions share the warehouse's tables, and a table that is not
// incremental holds only the partition that it was last built for. The store records which one that is, so a task can
// first rebuild the tables that it reads.

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { DbtLink, TableRecord, Tables } from "../../core/dbt/link.js";
import type { Vars } from "../../core/graph/vars.js";
import { timeOf } from "../../core/partitions/partition-keys.js";
import { digest } from "../../core/staleness/fingerprint.js";
import { memoize } from "../../util/collections/memoize.js";
import { UserError } from "../../util/errors.js";
import { someOf } from "../../util/text.js";
import { builtParentsOf } from "../project/guards.js";
import { idsOf, isBuilt, type Manifest, type Resource, resourcesOf } from "../project/manifest.js";
import { packagesOf } from "../project/packages.js";
import { isTestId } from "./results.js";
import { tableKindOf, varUseFinder } from "./var-use.js";

/** The task that reads the tables. */
export interface TableReader {
  readonly warehouse: string;
  readonly vars: Vars;
  /** The ids that the task runs, the ids that its graph builds before it, and its parents at the import. */
  readonly own: readonly string[];
  readonly upstream: ReadonlySet<string>;
  readonly parents: readonly string[];
}

/** Calls dbt with the task's vars and target. @throws UserError if dbt fails. */
export interface TableBuilder {
  parse(): Promise<Manifest>;
  build(models: readonly Resource[]): Promise<void>;
}

const pollMs = 250;
const ifCumulative = "If it keeps the rows of all partitions, give it meta={'freshet': {'all_partitions': true}}";

/** Returns a partition's name with its digits zeroed, which is the same for all partitions of one kind. */
const shapeOf = (partition: string): string => timeOf(partition).replace(/\d/g, "0");

export class SharedTables {
  private readonly partition: string;
  /** The table records at the start of the task's own call. */
  private before: Tables = {};

  constructor(
    private readonly link: DbtLink,
    private readonly reader: TableReader,
  ) {
    this.partition = String(reader.vars.partition ?? "");
  }

  /** Rebuilds the tables that hold another partition, before the task's own call. Runs dbt only if one might. */
  async prepare(builder: TableBuilder): Promise<void> {
    const { link } = this;
    const { warehouse, own, upstream, parents } = this.reader;
    this.before = await link.read(warehouse);
    const isRight = (id: string): boolean =>
      upstream.has(id) ? this.fits(this.before[id]) : !this.isOfOtherPartition(this.before[id]);
    if (![...upstream, ...parents].every(isRight)) {
      const manifest = await builder.parse();
      // Several tasks of one run may find the same table wrong. The lock lets only the first rebuild it.
      while (!(await link.tryLock(warehouse))) await sleep(pollMs);
      await this.restore(manifest, builder);
      this.before = await link.read(warehouse);
      await link.unlock();
    }
    await this.markBuilding(own.filter((id) => !isTestId(id)));
  }

  /** Checks, after the task's own call, whether another run rebuilt a table that it read. Returns the error if so. */
  async checkUnchanged(manifest: Manifest): Promise<string | undefined> {
    const now = await this.link.read(this.reader.warehouse);
    const { read, wrong } = this.inspectTables(manifest, now);
    const changed = idsOf(read).filter(
      (id) => this.reader.upstream.has(id) && now[id]?.build !== this.before[id]?.build,
    );
    const ids = [...new Set([...idsOf(wrong), ...changed])];
    if (ids.length === 0) return undefined;
    return `another run built ${someOf(ids)} while this task read it; rerun the node, and keep "max_active_runs" at 1`;
  }

  /** Records the vars of the tables that dbt has built, whose ids are `built`. */
  async finish(manifest: Manifest, built: readonly string[]): Promise<void> {
    const models = resourcesOf(manifest, built).filter(isBuilt);
    // A disabled model has no rows, but only with these vars.
    const off = this.reader.own.filter((id) => manifest.disabled.has(id) && !isTestId(id));
    await this.write([
      ...models.map((model) => [model.unique_id, this.varsOf(manifest, model)] as const),
      ...off.map((id) => [id, Object.keys(this.reader.vars)] as const),
    ]);
  }

  private async restore(manifest: Manifest, builder: TableBuilder): Promise<void> {
    const tables = await this.link.read(this.reader.warehouse);
    const wrong = [...this.inspectTables(manifest, tables).wrong];
    const custom = wrong.find((model) => tableKindOf(model) === "unknown");
    if (custom) {
      throw new UserError(
        `${custom.unique_id} may hold another partition, and its custom materialization may not be safe to repeat; ` +
          `rerun its node for this partition. ${ifCumulative}`,
      );
    }
    if (wrong.length > 0) {
      await this.markBuilding(idsOf(wrong));
      await builder.build(wrong);
    }
    // These tables were built without a record. Writing one saves later tasks the parse.
    const unrecorded = resourcesOf(manifest, this.reader.upstream).filter(
      (model) => !tables[model.unique_id] && this.varsOf(manifest, model).length === 0,
    );
    await this.write([...wrong, ...unrecorded].map((model) => [model.unique_id, this.varsOf(manifest, model)]));
  }

  /**
   * Returns the tables that depend on vars and that the task reads, and those of them that must be rebuilt first.
   * @throws UserError if a table holds another partition and this graph does not build it.
   */
  private inspectTables(manifest: Manifest, tables: Tables): { read: Set<Resource>; wrong: Set<Resource> } {
    const { own, upstream } = this.reader;
    const parentsOf = (resource: Resource): Resource[] =>
      builtParentsOf(manifest, resource).flatMap((id) => (own.includes(id) ? [] : (manifest.resources.get(id) ?? [])));
    const usesVars = (model: Resource): boolean => this.varsOf(manifest, model).length > 0;
    const read = new Set(resourcesOf(manifest, own).flatMap(parentsOf).filter(usesVars));
    const wrong = new Set<Resource>();
    for (const model of read) {
      const [id, table] = [model.unique_id, tables[model.unique_id]];
      if (upstream.has(id) && !this.fits(table)) wrong.add(model);
      else if (!upstream.has(id) && this.isOfOtherPartition(table)) {
        throw new UserError(
          `${id} was last built for the partition ${table?.partition}, and this graph does not build it; ` +
            `rebuild it for this partition, or add it to the selection. ${ifCumulative}`,
        );
      }
      if (wrong.has(model) || tableKindOf(model) === "derived")
        for (const parent of parentsOf(model).filter(usesVars)) read.add(parent);
    }
    // Some warehouses drop a table's views with it.
    const views = [...read].filter((model) => tableKindOf(model) === "derived" && upstream.has(model.unique_id));
    for (const model of wrong) for (const view of views) if (parentsOf(view).includes(model)) wrong.add(view);
    return { read, wrong };
  }

  private readonly varUseIn = memoize((manifest: Manifest) => {
    const { vars } = this.reader;
    return varUseFinder({ dir: ".", manifest, packages: packagesOf(".", vars) }, Object.keys(vars));
  });

  private varsOf = (manifest: Manifest, model: Resource): string[] => this.varUseIn(manifest)(model);

  private hashOf = (name: string): string => digest(JSON.stringify(this.reader.vars[name] ?? null));

  /** Checks whether a table was last built with this task's vars. */
  private fits = (table: TableRecord | undefined): boolean =>
    table?.vars !== undefined && Object.entries(table.vars).every(([name, hash]) => hash === this.hashOf(name));

  /**
   * Checks whether another graph built a table for another partition. Only the partition's vars are compared, since
   * that graph has vars of its own, and only if its partitions are of the same kind.
   */
  private isOfOtherPartition(table: TableRecord | undefined): boolean {
    if (!table || shapeOf(table.partition) !== shapeOf(this.partition)) return false;
    if (!table.vars) return timeOf(table.partition) !== timeOf(this.partition);
    const hasKey = (partition: string): boolean => timeOf(partition) !== partition;
    const isComparable = (name: string): boolean =>
      name === "partition"
        ? hasKey(table.partition) === hasKey(this.partition)
        : name.startsWith("partition_") && name in this.reader.vars;
    return Object.entries(table.vars).some(([name, hash]) => isComparable(name) && hash !== this.hashOf(name));
  }

  /** Marks tables as being built, since their content is unknown if the build fails or is killed. */
  private markBuilding(ids: readonly string[]): Promise<void> {
    return this.write(ids.map((id) => [id, undefined]));
  }

  private async write(tables: readonly (readonly [id: string, vars: readonly string[] | undefined])[]): Promise<void> {
    const [build, { partition }] = [randomUUID(), this];
    const records = tables.map(([id, names]) => {
      const vars = names && Object.fromEntries(names.map((name) => [name, this.hashOf(name)]));
      return [id, { build, partition, vars }];
    });
    if (records.length > 0) await this.link.write(this.reader.warehouse, Object.fromEntries(records));
  }
}
