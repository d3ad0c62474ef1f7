// Runs a person's query over the checked tables of assets, and reads only the partitions that its filters allow.

import { partitionAt } from "../../core/partitions/partition.js";
import { labelColumns, labelsOf, withLabels } from "../../core/tables/combine.js";
import { partitionColumn } from "../../core/tables/description.js";
import type { Syntax } from "../../execution/sql/process/syntax.js";
import { always, clockWords, filterOf } from "../../execution/sql/reading/filters.js";
import { FilterError, ReadingSession, type Rows, UnknownColumnError } from "../../execution/sql/reading/session.js";
import { offsetIn, QueryError, type Statement } from "../../execution/sql/reading/statement.js";
import { didYouMean, quote } from "../../util/text.js";
import { dayMs } from "../../util/time/zones.js";
import type { AppContext } from "../context.js";
import { assetNamesIn, findAsset, newestTable, type TableAsset } from "./table-asset.js";
import { describeGaps, openView, type Selection, type TableView } from "./table-view.js";

export { QueryError };

export interface QueryAnswer extends Rows {
  /** Says which partitions were left out, removed, or taken from an older version. */
  readonly warnings: readonly string[];
}

/** How much a try at the query reads. Each field starts at what reads least. */
interface Reach {
  readonly usesFilters: boolean;
  readonly hasAllColumns: boolean;
}

/** Periods sort as text only while their years have four digits. */
const [firstMs, lastMs] = [Date.UTC(1001, 0), Date.UTC(8999, 0)];

async function assetsOf(app: AppContext, { sql, tables }: Statement): Promise<Map<string, TableAsset>> {
  const assets = new Map<string, TableAsset>();
  for (const [name, [use]] of tables) {
    const asset = await findAsset(app, name);
    const hint = asset ? undefined : didYouMean(name.replace(/^.*\./, ""), await assetNamesIn(app));
    if (!asset)
      throw new QueryError(`there is no asset ${quote(name)}`, offsetIn(sql, use), hint ?? '"show tables" lists them');
    assets.set(name, asset);
  }
  return assets;
}

class Query {
  private views: TableView[] = [];

  constructor(
    private readonly app: AppContext,
    private readonly session: ReadingSession,
    private readonly statement: Statement,
    private readonly assets: ReadonlyMap<string, TableAsset>,
  ) {}

  async start(asJson: boolean, reach: Reach = { usesFilters: true, hasAllColumns: false }): Promise<QueryAnswer> {
    const zones = new Set(Array.from(this.assets.values(), ({ partitioning }) => partitioning.timezone));
    await this.session.begin(zones.size === 1 ? [...zones].join() : "UTC");
    try {
      await this.addTables(reach);
      const rows = await this.session.rows(this.statement, asJson);
      return { ...rows, warnings: this.views.flatMap(({ asset, gaps }) => describeGaps(asset, gaps)) };
    } catch (error) {
      // Only a partition that was not read may have the column.
      const needsColumns = error instanceof UnknownColumnError && !reach.hasAllColumns;
      if (!needsColumns && !(error instanceof FilterError)) throw error;
      this.release();
      await this.session.reset();
      return this.start(asJson, needsColumns ? { ...reach, hasAllColumns: true } : { ...reach, usesFilters: false });
    }
  }

  release(): void {
    for (const view of this.views) view.release();
    this.views = [];
  }

  private async addTables({ usesFilters, hasAllColumns }: Reach): Promise<void> {
    const { app, session } = this;
    for (const [name, asset] of this.assets) {
      const selection = usesFilters ? await this.selectionOf(name, asset) : {};
      const view = await openView(app, asset, { ...selection, hasAllColumns });
      this.views.push(view);
      if (usesFilters && view.table.columns.some((column) => clockWords.includes(column.name.toLowerCase())))
        throw new FilterError("a column has the name of the clock");
      await session.addTable(name, view.table, view.parts);
    }
    for (const name of this.statement.listsTables ? await assetNamesIn(app) : []) {
      const asset = this.assets.has(name) ? undefined : await findAsset(app, name);
      const [table] = (asset && (await newestTable(app.records, asset)))?.tables ?? [];
      if (!asset || !table) continue;
      await session.addTable(name, { columns: withLabels(table.columns, asset), parts: [] }, []);
    }
  }

  private async selectionOf(name: string, asset: TableAsset): Promise<Selection> {
    const { session, assets, statement } = this;
    const labels = labelColumns(asset);
    const labelsAt = (table: Syntax) => {
      const [, found] = [...assets].find(([each]) => statement.tables.get(each)?.includes(table)) ?? [];
      return found && labelColumns(found);
    };
    const uses = statement.tables.get(name) ?? [];
    const filter = labels.length > 0 && filterOf(statement.syntax, uses, labelsAt, !statement.mayHideClock);
    if (!filter) return {};
    const time = labels.find((label) => label.name === partitionColumn);
    const { kind, weekStart } = asset.partitioning;
    const [first, last] = time ? await session.spanOf(filter, time.type) : always;
    // Beside a time, DuckDB reads a text as a time too, whose date may differ from the one written.
    const slackMs = time?.type === "DATE" ? 2 * dayMs : 0;
    const [from, to] = [first - slackMs, last + slackMs].map((ms) =>
      kind !== "none" && ms >= firstMs && ms <= lastMs ? partitionAt(ms, kind, "UTC", weekStart) : undefined,
    );
    const pick = async (partitions: readonly string[]): Promise<string[]> => {
      const values = partitions.map((partition) => labelsOf(partition, asset));
      return (await session.matching(filter, labels, values)).flatMap((at) => partitions[at] ?? []);
    };
    return { from, to, pick };
  }
}

/** Runs a query, and lets `use` read its rows, as text or as JSON. @throws QueryError, UserError */
export async function runQuery(
  app: AppContext,
  text: string,
  asJson: boolean,
  use: (answer: QueryAnswer) => Promise<void>,
): Promise<void> {
  const session = await ReadingSession.open(app.platform.env);
  let query: Query | undefined;
  try {
    const statement = await session.parse(text);
    query = new Query(app, session, statement, await assetsOf(app, statement));
    await use(await query.start(asJson));
  } finally {
    query?.release();
    session.close();
  }
}
