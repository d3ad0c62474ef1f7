// Brings an attempt the tables among its inputs, and keeps the tables that it makes.

import { join } from "node:path";
import type { Node } from "../../core/graph/graph.js";
import { callsFunction } from "../../core/graph/operators.js";
import type { Platform } from "../../core/platform.js";
import type { TaskProgress } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { outputByName } from "../../core/renames/parts.js";
import { foundRowsError } from "../../core/runs/found-rows.js";
import { sha256 } from "../../core/runs/ids.js";
import type { AttemptResult, Offer } from "../../core/runs/task.js";
import type { Secrets } from "../../core/secrets/secrets.js";
import { isWithin } from "../../core/staleness/file-names.js";
import {
  filesOf,
  isTableText,
  type LocalTable,
  mapTables,
  mayHoldTables,
  type OutputPath,
  type StagedTable,
  type StoredTable,
  stagedPosition,
  type Table,
  tablesIn,
  tablesOfAsset,
  textOfTable,
} from "../../core/tables/description.js";
import {
  type FoundText,
  noPlaceForTables,
  type TableFiles,
  type TableWorker,
  writerOf,
} from "../../core/tables/ports.js";
import { Inputs } from "../../core/templates/scope.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import { lastGoodOf } from "../../storage/records/heads.js";
import type { Records } from "../../storage/records/records.js";
import { fullOutput } from "../../storage/records/trimmed-records.js";
import type { StopSignal } from "../../util/async/stop-controller.js";
import { present, TaskError } from "../../util/errors.js";
import type { Json } from "../../util/json/text.js";
import { quote, someOf } from "../../util/text.js";
import type { MergedTables } from "./merged-tables.js";

export interface TableServices {
  readonly records: Records;
  readonly platform: Platform;
  readonly tableWorker?: TableWorker;
}

export interface TableAttempt {
  readonly offer: Offer;
  readonly node: Node;
  readonly progress: TaskProgress;
  readonly signal: StopSignal;
}

/** Where an attempt's files go. */
export interface AttemptFiles {
  readonly files: TableFiles | undefined;
  /** How the names of its own files start. */
  readonly start: string;
  /** How the names of the files start that it shares with its node's other members. */
  readonly sharedStart: string;
  readonly merged: MergedTables;
}

export function refusalOfTable(secrets: Secrets, found: FoundText): TaskError {
  const column = `the column ${quote(found.column)} of its table`;
  return new TaskError(secrets.refusal(found.text, column, "leave it out") ?? `${column} holds a secret`);
}

export class TaskTables {
  private readonly releases: (() => unknown)[] = [];
  private readonly paths = new Map<Json, string>();

  constructor(
    private readonly services: TableServices,
    private readonly task: TableAttempt,
    private readonly place: AttemptFiles,
    private readonly cwd: string,
  ) {}

  /** Returns the inputs and the item with their tables on this machine. @throws TaskError if a file is gone. */
  async localize({ upstreams }: Inputs, item: Json | undefined): Promise<[Inputs, Json | undefined]> {
    const local = [];
    for (const upstream of upstreams) {
      const { node, output } = upstream;
      local.push(
        output && mayHoldTables(output) ? { ...upstream, output: await this.localOutput(node, output) } : upstream,
      );
    }
    return [new Inputs(local, this.paths), item && (await this.localOutput("item", item))];
  }

  /** Publishes a result's tables. Their files leave its trace, since the versions of results stand for them. */
  async complete(result: AttemptResult, secrets: Secrets): Promise<AttemptResult> {
    if (result.kind !== "succeeded" && result.kind !== "failed") return result;
    const { files } = this.place;
    const folders = files ? [files.folder, this.services.platform.disk.realPath(files.folder)] : [];
    const own = result.kind === "succeeded" ? (result.tables ?? []).filter(({ isBorrowed }) => !isBorrowed) : [];
    const isTable = (path: string): boolean =>
      folders.some((folder) => isWithin(folder, path)) || own.some((staged) => staged.path === path);
    const trace = result.trace && {
      ...result.trace,
      accesses: result.trace.accesses.filter(({ path }) => !isTable(path)),
    };
    if (result.kind === "failed") return { ...result, trace };
    const output = await this.publish(result.output, result.tables ?? [], secrets);
    // A check that returns a table has found those rows, in whichever language it is written.
    const rows = this.task.node.check ? tablesOfAsset(output).reduce((sum, table) => sum + table.rows, 0) : 0;
    if (rows === 0) return { ...result, trace, output };
    return { kind: "failed", error: foundRowsError(rows), cause: "final", trace, usedVars: result.usedVars };
  }

  private async localOutput(name: string, output: Json): Promise<Json> {
    const { operator } = this.task.node.params;
    const takesParts = callsFunction({ operator }) || operator === "sql";
    const texts: Json[] = [];
    for (const { table } of tablesIn(output))
      texts.push(takesParts ? textOfTable(await this.fetch(name, table)) : await this.asOneFile(name, table));
    const replacements = texts.values();
    return mapTables(output, (text) => (isTableText(text) ? (replacements.next().value as Json) : text));
  }

  /** Makes an attempt's files durable, and returns its output with their descriptions. @throws TaskError */
  private async publish(output: Json, staged: readonly StagedTable[], secrets: Secrets): Promise<Json> {
    if (tablesIn(output).length > 0)
      throw new TaskError("its output holds the description of a table; output the table itself, or a part of that");
    const paths = new Map<number | undefined, OutputPath>();
    mapTables(output, (text, path) => paths.set(stagedPosition(text), path) && text);
    if (paths.size !== staged.length || staged.some((_, position) => !paths.has(position)))
      throw new TaskError('its output has the key "$table", which is for tables; rename it');
    if (staged.length === 0) return output;
    const previous = await this.previousTables();
    const texts: Json[] = [];
    for (const [position, each] of staged.entries()) {
      const last = previous.get(JSON.stringify(paths.get(position)));
      texts.push(textOfTable(await this.seal(each, position, last, secrets)));
    }
    return mapTables(output, (text) => texts[stagedPosition(text) ?? -1] ?? text);
  }

  async close(): Promise<void> {
    await Promise.all(this.releases.map((release) => release()));
  }

  private get files(): TableFiles {
    if (!this.place.files) throw new TaskError(noPlaceForTables);
    return this.place.files;
  }

  private get worker(): TableWorker {
    return present(this.services.tableWorker, "the worker of tables");
  }

  private async fetch(name: string, table: Table): Promise<LocalTable> {
    const { $table, rows, bytes, columns, blank, large, from } = table;
    const wanted = filesOf(table);
    if (!wanted.every(({ file }) => writerOf(file))) throw new TaskError(`its input ${name} does not describe a table`);
    const { missing, release } = await this.files.fetch(wanted);
    this.releases.push(release);
    const parts = "parts" in table ? table.parts : [{ ...table, origin: "", partition: undefined, key: undefined }];
    if (missing.length > 0) {
      const gone = new Set(missing);
      const origins = parts.flatMap(({ file, origin }) => (gone.has(file) && origin) || []);
      throw new TaskError(
        `the table of ${name}${origins.length > 0 ? ` in ${someOf(origins)}` : ""} is no longer in ${this.files.location}; ` +
          'it is older than its "keep", or was lost, so rerun the node that makes it',
      );
    }
    const local = parts.map(({ file, partition, key }) => ({ path: join(this.files.folder, file), partition, key }));
    return { $table, rows, bytes, columns, blank, large, from, parts: local };
  }

  /** Returns what a program or a template gets: one file, and no mark that would make its echo a table. */
  private async asOneFile(name: string, table: Table): Promise<Json> {
    const { rows, bytes, columns } = table;
    const [first, second] = "parts" in table ? table.parts : [{ partition: undefined, key: undefined }];
    const isOneFile = first && !second && first.partition === undefined && first.key === undefined;
    const path = isOneFile
      ? present((await this.fetch(name, table)).parts[0], "a table's file").path
      : await this.merge(name, table);
    const text = textOfTable({ bytes, columns: columns.map(({ name, type }) => ({ name, type })), path, rows });
    this.paths.set(text, path);
    return text;
  }

  private async merge(name: string, table: Table): Promise<string> {
    const { path, release } = await this.place.merged.take({
      files: this.files,
      start: this.place.sharedStart,
      table: JSON.stringify(table),
      isForMember: this.task.offer.member !== undefined,
      write: async (target) => this.worker.merge(await this.fetch(name, table), target, this.cwd, this.task.signal),
    });
    this.releases.push(release);
    return path;
  }

  /** Returns the tables of the node's last good result, by their place in this task's output. */
  private async previousTables(): Promise<Map<string, StoredTable>> {
    const { records } = this.services;
    const { offer, node, progress } = this.task;
    const head = progress.rerun > 0 ? await records.outcomes.read(storeKeys.record(offer.run, node)) : undefined;
    const good = head && (await lastGoodOf(records, head));
    const output = good && (await fullOutput(records, good).catch(ignoreUnreadable));
    const all = tablesIn<StoredTable>(output && outputByName(node, output));
    const own = offer.member === undefined ? all : all.filter(({ path }) => path[0] === offer.member);
    return new Map(
      own.map(({ table, path }) => [JSON.stringify(path.slice(offer.member === undefined ? 0 : 1)), table]),
    );
  }

  private async seal(
    staged: StagedTable,
    position: number,
    last: StoredTable | undefined,
    secrets: Secrets,
  ): Promise<StoredTable> {
    const { files } = this;
    const file = `${this.place.start}-${position}.parquet`;
    // The consumers of an unordered table may have seen its rows in another order than its file has.
    const before = last?.from === staged.from && (staged.isUnordered || !last?.unordered) ? last : undefined;
    const fetched = before ? await files.fetch([before]) : undefined;
    if (fetched) this.releases.push(fetched.release);
    const previous =
      before && fetched?.missing.length === 0 ? { ...before, path: join(files.folder, before.file) } : undefined;
    const refused = staged.isSearched ? undefined : secrets.refusedPattern;
    const request = { ...staged, target: join(files.folder, file), previous, refused };
    const { isIdentical, found, ...sealed } = await this.worker.seal(request, this.cwd, this.task.signal);
    if (found) throw refusalOfTable(secrets, found);
    const isSame = before && (isIdentical || sealed.sha256 === before.sha256);
    const hashed = sha256(`${sealed.sha256} ${staged.from}`).slice(0, 32);
    // The last table may have kept its id from an earlier file with these bytes, while its own order was another.
    const isTaken = hashed === last?.$table && sealed.sha256 !== last.sha256;
    const id = isSame ? before.$table : isTaken ? sha256(hashed).slice(0, 32) : hashed;
    const table = { $table: id, ...sealed, from: staged.from, unordered: staged.isUnordered || undefined, file };
    await files.publish(table);
    return table;
  }
}
