// Partitions share the warehouse's tables, and one that is not incremental holds only what it was last built for. The store
// has a record of that, so a task can first build again the tables that it reads and that hold another partition.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { DbtLink, TableRecord, Tables } from "../model/dbt-link.js";
import { UserError } from "../model/errors.js";
import { digest } from "../model/fingerprint.js";
import { timeOf } from "../model/keyed.js";
import { someOf } from "../model/text.js";
import { builtParentsOf } from "./guards.js";
import { isBuilt, type Manifest, type Resource } from "./manifest.js";
import { packagesOf, type Vars } from "./packages.js";
import { isOfTest } from "./results.js";
import { kindOf, varUseIn } from "./var-use.js";

export interface Reader {
  readonly warehouse: string;
  readonly vars: Vars;
  /** The ids that the task runs, those that its graph builds ahead of it, and its parents at the import. */
  readonly own: readonly string[];
  readonly upstream: ReadonlySet<string>;
  readonly parents: readonly string[];
}

/** Calls of dbt with the task's vars and target. @throws UserError where dbt fails. */
export interface Builder {
  parse(): Promise<Manifest>;
  build(models: readonly Resource[]): Promise<void>;
}

const lookEveryMs = 250;
const ifCumulative = "If it keeps the rows of all partitions, give it meta={'freshet': {'all_partitions': true}}";

/** Partitions of one kind have one shape. */
const shapeOf = (partition: string): string => timeOf(partition).replace(/\d/g, "0");
const idsOf = (resources: Iterable<Resource>): string[] => Array.from(resources, ({ unique_id }) => unique_id);

export class SharedTables {
  private readonly partition: string;
  private readonly uses = new WeakMap<Manifest, ReturnType<typeof varUseIn>>();
  /** The records as the task's own call began. */
  private before: Tables = {};

  constructor(
    private readonly link: DbtLink,
    private readonly reader: Reader,
  ) {
    this.partition = String(reader.vars.partition ?? "");
  }

  /** Ahead of the task's own call. dbt starts only where the records leave a doubt. */
  async prepare(builder: Builder): Promise<void> {
    const { link } = this;
    const { warehouse, own, upstream, parents } = this.reader;
    this.before = await link.read(warehouse);
    const isRight = (id: string): boolean =>
      upstream.has(id) ? this.fits(this.before[id]) : !this.isOfOtherPartition(this.before[id]);
    if (![...upstream, ...parents].every(isRight)) {
      const manifest = await builder.parse();
      // The tasks of one run may all find the same table wrong, and only the first builds it.
      while (!(await link.tryLock(warehouse))) await sleep(lookEveryMs);
      await this.restore(manifest, builder);
      this.before = await link.read(warehouse);
      await link.unlock();
    }
    await this.begin(own.filter((id) => !isOfTest(id)));
  }

  /** After the task's own call. Says why its result may be of another partition, if so. */
  async doubt(manifest: Manifest): Promise<string | undefined> {
    const now = await this.link.read(this.reader.warehouse);
    const { read, wrong } = this.survey(manifest, now);
    const changed = idsOf(read).filter(
      (id) => this.reader.upstream.has(id) && now[id]?.build !== this.before[id]?.build,
    );
    const ids = [...new Set([...idsOf(wrong), ...changed])];
    if (ids.length === 0) return undefined;
    return `another run built ${someOf(ids)} while this task read it; make the node again, and keep "max_active_runs" at 1`;
  }

  /** `built` are the ids that dbt has built. */
  async finish(manifest: Manifest, built: readonly string[]): Promise<void> {
    const models = built.flatMap((id) => manifest.resources.get(id) ?? []).filter(isBuilt);
    // A model that is turned off has nothing to hold, but only with these vars.
    const off = this.reader.own.filter((id) => manifest.disabled.has(id) && !isOfTest(id));
    await this.write([
      ...models.map((model) => [model.unique_id, this.varsOf(manifest, model)] as const),
      ...off.map((id) => [id, Object.keys(this.reader.vars)] as const),
    ]);
  }

  private async restore(manifest: Manifest, builder: Builder): Promise<void> {
    const tables = await this.link.read(this.reader.warehouse);
    const wrong = [...this.survey(manifest, tables).wrong];
    const custom = wrong.find((model) => kindOf(model) === "unknown");
    if (custom) {
      throw new UserError(
        `${custom.unique_id} may hold another partition, and its custom materialization may not be safe to repeat; ` +
          `rerun its node for this partition. ${ifCumulative}`,
      );
    }
    if (wrong.length > 0) {
      await this.begin(idsOf(wrong));
      await builder.build(wrong);
    }
    // These were built before there were records. One for each spares later tasks the parse.
    const unrecorded = [...this.reader.upstream]
      .flatMap((id) => (tables[id] ? [] : (manifest.resources.get(id) ?? [])))
      .filter((model) => this.varsOf(manifest, model).length === 0);
    await this.write([...wrong, ...unrecorded].map((model) => [model.unique_id, this.varsOf(manifest, model)]));
  }

  /**
   * Of the tables that vars shape: those that the task reads, and those to build again first.
   * @throws UserError for one that is wrong, and is not the graph's to build.
   */
  private survey(manifest: Manifest, tables: Tables): { read: Set<Resource>; wrong: Set<Resource> } {
    const { own, upstream } = this.reader;
    const parentsOf = (resource: Resource): Resource[] =>
      builtParentsOf(manifest, resource).flatMap((id) => (own.includes(id) ? [] : (manifest.resources.get(id) ?? [])));
    const isShaped = (model: Resource): boolean => this.varsOf(manifest, model).length > 0;
    const read = new Set(
      own
        .flatMap((id) => manifest.resources.get(id) ?? [])
        .flatMap(parentsOf)
        .filter(isShaped),
    );
    const wrong = new Set<Resource>();
    for (const model of read) {
      const [id, table] = [model.unique_id, tables[model.unique_id]];
      if (upstream.has(id) && !this.fits(table)) wrong.add(model);
      else if (!upstream.has(id) && this.isOfOtherPartition(table)) {
        throw new UserError(
          `${id} was last built for the partition ${table?.partition}, and this graph does not build it; ` +
            `make it again for this partition, or add it to the selection. ${ifCumulative}`,
        );
      }
      if (wrong.has(model) || kindOf(model) === "derived")
        for (const parent of parentsOf(model).filter(isShaped)) read.add(parent);
    }
    // Some warehouses drop a table's views with it.
    const views = [...read].filter((model) => kindOf(model) === "derived" && upstream.has(model.unique_id));
    for (const model of wrong) for (const view of views) if (parentsOf(view).includes(model)) wrong.add(view);
    return { read, wrong };
  }

  private varsOf(manifest: Manifest, model: Resource): string[] {
    const { vars } = this.reader;
    const use =
      this.uses.get(manifest) ?? varUseIn({ dir: ".", manifest, packages: packagesOf(".", vars) }, Object.keys(vars));
    this.uses.set(manifest, use);
    return use(model);
  }

  private hashOf = (name: string): string => digest(JSON.stringify(this.reader.vars[name] ?? null));

  private fits = (table: TableRecord | undefined): boolean =>
    table?.vars !== undefined && Object.entries(table.vars).every(([name, hash]) => hash === this.hashOf(name));

  /** Another graph has variables of its own, and one of another kind of partition never builds a table for this one. */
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

  /** After a build that fails or is killed, nobody knows what its table holds. */
  private begin(ids: readonly string[]): Promise<void> {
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
