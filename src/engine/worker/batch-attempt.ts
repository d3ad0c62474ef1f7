// What the attempt of a batch does beyond that of one task. It joins its tasks' inputs, and divides its result.

import { join } from "node:path";
import { countAgreeing, joinInputs, type OwnInputs } from "../../core/batches/inputs.js";
import { divideOutput } from "../../core/batches/output.js";
import { type BatchPartition, rangeOf } from "../../core/batches/range.js";
import { divideTrace } from "../../core/batches/traces.js";
import { declarationOf } from "../../core/graph/operators.js";
import { limits } from "../../core/limits.js";
import type { Disk, FileStats } from "../../core/platform.js";
import type { Directories, Fingerprint } from "../../core/records/records.js";
import { idempotencyKey, safePartition, sha256, taskId } from "../../core/runs/ids.js";
import type { Attempt, AttemptResult, RunRef } from "../../core/runs/task.js";
import type { Secrets } from "../../core/secrets/secrets.js";
import { hashReads, readPatterns } from "../../core/staleness/declared-files.js";
import { recordedName } from "../../core/staleness/file-names.js";
import { mayHoldTables, type StagedTable } from "../../core/tables/description.js";
import { noPlaceForTables, type SplitPlan, type TableFiles } from "../../core/tables/ports.js";
import { Inputs, type TemplateScope } from "../../core/templates/scope.js";
import { loadInputs, type OutputCache, outputBytes } from "../../storage/records/blob-values.js";
import { mapConcurrently } from "../../util/async/map-concurrently.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import { present, TaskError } from "../../util/errors.js";
import { quote } from "../../util/text.js";
import type { Assignment, AttemptsOptions, FinishedAttempt } from "./attempt.js";
import { BatchLog } from "./batch-log.js";
import { conclude, failedCheck, fingerprintBefore } from "./conclusion.js";
import type { TablesPlace } from "./tables-place.js";
import { refusalOfTable, TaskTables } from "./task-tables.js";

/** How many partitions' files are synced and hashed at once. */
const concludedAtOnce = 16;

/** What is known of the attempt once its operator has ended. */
interface Ended {
  readonly scope: TemplateScope;
  readonly cwd: string;
  readonly startedAtMs: number;
  readonly files: TableFiles | undefined;
  readonly secrets: Secrets;
  readonly hasTableInputs: boolean;
}

/** Returns a disk that lists each folder and hashes each file once, since the partitions have many in common. */
function sharedDisk(disk: Disk): Disk {
  const listings = new Map<string, ReturnType<Disk["match"]>>();
  const match: Disk["match"] = (...what) => getOrCreate(listings, JSON.stringify(what), () => disk.match(...what));
  // A hash counts only with the stamp from before it was read, so the stamp is kept too.
  const [stats, hashes] = [
    new Map<string, { stats: FileStats | undefined }>(),
    new Map<string, ReturnType<Disk["hash"]>>(),
  ];
  const stat: Disk["stat"] = (path) => getOrCreate(stats, path, () => ({ stats: disk.stat(path) })).stats;
  const hashUnchanged = async (path: string): ReturnType<Disk["hash"]> => {
    const [before, hash] = [stat(path), await disk.hash(path)];
    return disk.stat(path)?.stamp === before?.stamp ? hash : undefined;
  };
  const hash: Disk["hash"] = (path) => getOrCreate(hashes, path, () => hashUnchanged(path));
  return Object.assign(Object.create(disk), { match, stat, hash });
}

export class BatchAttempt {
  log: BatchLog | undefined;
  private fingerprints: readonly Fingerprint[] = [];

  constructor(
    private readonly options: AttemptsOptions,
    private readonly place: TablesPlace,
    /** The tasks in order. `loadInputs` may drop the last ones. */
    private tasks: readonly Assignment[],
  ) {}

  /** Loads the inputs, and leaves out the later tasks if theirs are too large or disagree. @throws TaskError */
  async loadInputs(outputs: OutputCache): Promise<Inputs> {
    const { graph, node } = this.first;
    const own: OwnInputs[] = [];
    // A program gets the partitions' names in one variable, perhaps as JSON.
    const namesMax = declarationOf(node.params.operator).kind === "program" ? limits.inputsVariableBytes : Infinity;
    let [bytes, namesBytes] = [0, 0];
    for (const { offer } of this.tasks) {
      namesBytes += `"${safePartition(offer.run.partition)}",`.length;
      bytes += outputBytes(offer.upstreams.filter(({ inBatch }) => inBatch !== "shared" || own.length === 0));
      if ((bytes > limits.inputsBytes || namesBytes > namesMax) && own.length > 0) break;
      const { upstreams } = await loadInputs(outputs, graph, offer.upstreams);
      own.push({ partition: offer.run.partition, upstreams });
    }
    this.tasks = this.tasks.slice(0, countAgreeing(own));
    this.log = new BatchLog(this.options.records.logs, this.tasks);
    return new Inputs(joinInputs(graph, node, own.slice(0, this.tasks.length)));
  }

  /** Returns what stands for the tasks' runs. Its id, and so the idempotency key, differs for any other range or rerun. */
  run(): RunRef {
    const partitions = this.partitions();
    const range = rangeOf(partitions[0] as BatchPartition, partitions.at(-1) as BatchPartition);
    const keys = this.tasks.map(({ offer, node, progress }) =>
      idempotencyKey(offer.run.id, node.id, undefined, progress.rerun),
    );
    return { ...this.first.offer.run, ...range, id: sha256(keys.join()), partitions };
  }

  /** Returns the directories on a branch, once its folder has what any of the tasks needs. */
  async placeOnBranch(dirs: Directories): Promise<Directories> {
    let placed = dirs;
    for (const { graph, node, offer } of this.tasks) {
      const own = await this.options.branchTasks?.place({ graph, node, run: offer.run, dirs });
      if (own?.branch) placed = own;
    }
    return placed;
  }

  /** Takes each task's fingerprint, which holds only its own inputs and `reads`. */
  async takeFingerprints(dirs: Directories): Promise<void> {
    const { disk, clock } = this.options.platform;
    const byPatterns = new Map<string, ReturnType<typeof hashReads>>();
    const take = async (task: Assignment): Promise<Fingerprint> => {
      const patterns = readPatterns(task.node, task.offer.run, dirs);
      const reads = await getOrCreate(byPatterns, patterns.join("\0"), () =>
        hashReads(disk, task.graph, patterns, dirs),
      );
      return fingerprintBefore(task, reads, clock.now());
    };
    this.fingerprints = await mapConcurrently(this.tasks, take, concludedAtOnce);
  }

  /** Lets a query split its rows as it writes them. A schema has to see them as one table first. */
  splitOfQuery(files: TableFiles | undefined, secrets: Secrets): Attempt["split"] {
    const { params, partitionBy, hasSchema } = this.first.node;
    if (params.operator !== "sql" || partitionBy === undefined || hasSchema) return undefined;
    return { plan: this.planOf(0, files, secrets), refusal: (found) => refusalOfTable(secrets, found) };
  }

  /** Gives each task its part of the result. @throws TaskError if any of them cannot have it. */
  async conclude(whole: AttemptResult, ended: Ended): Promise<FinishedAttempt> {
    const { records, platform } = this.options;
    const { scope, cwd, startedAtMs, files, secrets, hasTableInputs } = ended;
    const hasFailed = whole.kind === "failed" || (whole.kind === "succeeded" && whole.output === "false");
    if (hasFailed && this.first.node.check && this.tasks.length > 1)
      return this.endAll(whole.kind === "failed" ? whole : failedCheck);
    const results = await this.divide(whole, ended);
    const services = { records, platform: { ...platform, disk: sharedDisk(platform.disk) } };
    const [each, errors]: [FinishedAttempt[], unknown[]] = [[], []];
    const concludeOne = async (task: Assignment, at: number): Promise<void> => {
      let result = results[at] as AttemptResult;
      if (hasTableInputs || (result.kind === "succeeded" && mayHoldTables(result.output))) {
        const tables = new TaskTables(this.options, task, await this.place.filesOf(task, files), scope.dirs.work);
        result = await tables.complete(result, secrets).finally(() => tables.close());
      }
      // `writes` names each partition's files, from the folder in which the whole batch ran.
      const node = task.node.cwd ? { ...task.node, cwd: [cwd] } : task.node;
      const taken = { result, fingerprint: this.fingerprints[at] };
      each[at] = await conclude(services, { ...task, node }, { ...scope, run: task.offer.run }, startedAtMs, taken);
    };
    const tryOne = async ([at, task]: [number, Assignment]): Promise<unknown> =>
      errors.length > 0 || concludeOne(task, at).catch((error) => errors.push(error));
    await mapConcurrently([...this.tasks.entries()], tryOne, concludedAtOnce);
    if (errors.length > 0) throw errors[0];
    return this.finished(whole, each);
  }

  /**
   * Gives every task the same result. Any of several may have caused it, so they get no fingerprint, which would keep
   * a warning up to date after another partition was corrected.
   */
  endAll(result: AttemptResult): FinishedAttempt {
    const fingerprint = this.tasks.length === 1 ? this.fingerprints[0] : undefined;
    return this.finished(
      result,
      this.tasks.map(() => ({ result, fingerprint })),
    );
  }

  private get first(): Assignment {
    return present(this.tasks[0], "a batch's first task");
  }

  /** @throws TaskError for a partition that is not a time. */
  private partitions(): BatchPartition[] {
    return this.tasks.map(({ offer: { run } }) => {
      if (run.bounds) return { partition: run.partition, bounds: run.bounds };
      throw new TaskError(`the partition ${quote(run.partition)} is not a time of this graph, which "batch" needs`);
    });
  }

  private finished(result: AttemptResult, each: readonly FinishedAttempt[]): FinishedAttempt {
    const { offer, node, progress } = this.first;
    const { graph, bounds } = offer.run;
    return {
      result,
      batch: { each, taskId: bounds && taskId(graph, this.run().partition, node.name, progress.rerun) },
    };
  }

  private async divide(result: AttemptResult, ended: Ended): Promise<AttemptResult[]> {
    if (result.kind !== "succeeded" && result.kind !== "failed") return this.tasks.map(() => result);
    const partitions = this.partitions();
    const { node } = this.first;
    const nameOf = (path: string): string => recordedName(path, ended.scope.dirs);
    const division = { partitions: partitions.map(({ bounds }) => bounds), nameOf };
    const traces = result.trace && divideTrace(result.trace, division);
    let position = 0;
    const split = (table: StagedTable) => this.split(table, position++, ended);
    const outputs =
      result.kind === "succeeded" && result.skips === undefined
        ? await divideOutput(node, { output: result.output, tables: result.tables ?? [] }, partitions, split)
        : undefined;
    return partitions.map((_, at) => ({ ...result, ...outputs?.[at], trace: traces?.[at] }));
  }

  /** Plans the split of the attempt's Nth table. @throws TaskError */
  private planOf(position: number, files: TableFiles | undefined, secrets: Secrets): SplitPlan {
    const { graph, node } = this.first;
    const { kind, timezone } = graph.partitioning;
    if (node.partitionBy === undefined)
      throw new TaskError(
        'its output is one table for the whole batch; name the column that dates its rows in "partition_by"',
      );
    if (!files) throw new TaskError(noPlaceForTables);
    return {
      by: node.partitionBy,
      partitions: this.partitions(),
      targets: this.tasks.map((task) => join(files.folder, `${this.place.startOf(task)}-part-${position}.parquet`)),
      timezone,
      needsTimes: kind === "hourly" || kind === "minutely",
      isCheck: node.check !== undefined,
      refused: secrets.refusedPattern,
    };
  }

  private async split(table: StagedTable, position: number, { files, scope, secrets }: Ended): Promise<StagedTable[]> {
    const plan = this.planOf(position, files, secrets);
    const worker = present(this.options.tableWorker, "the worker of tables");
    const found = await worker.split({ ...table, ...plan }, scope.dirs.work, this.first.signal);
    if (found) throw refusalOfTable(secrets, found);
    return plan.targets.map((path) => ({ from: table.from, isUnordered: table.isUnordered, path, isSearched: true }));
  }
}
