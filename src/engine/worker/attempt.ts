// Runs one attempt: loads its inputs, renders its templates, calls its operator, and keeps secrets out of the result.

import { resolve } from "node:path";
import { taskFolder } from "../../core/branches/places.js";
import { bundleOf, type Graph, hasParts, type Node, pythonOf } from "../../core/graph/graph.js";
import { isDbtCall, renderParams } from "../../core/graph/operators.js";
import type { Pairs } from "../../core/graph/table.js";
import { partitionItemOf } from "../../core/partitions/key-list.js";
import type { Platform } from "../../core/platform.js";
import type { Directories, Fingerprint, StateKey, TaskProgress } from "../../core/records/records.js";
import { blobNames } from "../../core/records/store-keys.js";
import { idempotencyKey, taskId } from "../../core/runs/ids.js";
import type {
  AttemptResult,
  BranchTasks,
  Execute,
  Offer,
  PythonTask,
  Throttle,
  Upstream,
} from "../../core/runs/task.js";
import { hashReads, readPatterns } from "../../core/staleness/declared-files.js";
import { mayHoldTables } from "../../core/tables/description.js";
import type { TableWorker } from "../../core/tables/ports.js";
import { renderFolder } from "../../core/templates/render.js";
import type { Inputs } from "../../core/templates/scope.js";
import { DeniedError, StoreError } from "../../storage/contract/errors.js";
import { loadInputs, OutputCache } from "../../storage/records/blob-values.js";
import type { Records } from "../../storage/records/records.js";
import { checkKey } from "../../storage/validate.js";
import type { StopSignal } from "../../util/async/stop-controller.js";
import { TaskError, UserError } from "../../util/errors.js";
import { TaskSecrets, withoutSecrets } from "../task-secrets.js";
import { conclude, fingerprintBefore } from "./conclusion.js";
import { LogWriter } from "./log-writer.js";
import { TablesPlace } from "./tables-place.js";
import type { TaskTables } from "./task-tables.js";

export interface AttemptsOptions {
  readonly branchTasks?: BranchTasks;
  readonly records: Records;
  readonly platform: Platform;
  readonly execute: Execute;
  readonly tableWorker?: TableWorker;
  /** Returns a task's directories on this machine. @throws TaskError if one is missing. */
  readonly localize?: (graph: Graph, node: Node, dirs: Directories) => Promise<Directories>;
  /** Reports why this machine cannot start a task, which then waits. Without this, the error stops the worker. */
  readonly onNotReady?: (message: string) => void;
}

/** Returns the result that makes a task wait for this machine to be fixed. */
export const workerNotReady = (reason: string) =>
  ({ kind: "not_yet", againMs: 10_000, reason: `its worker to be fixed: ${reason}` }) as const;

export interface Assignment {
  readonly offer: Offer;
  readonly graph: Graph;
  readonly node: Node;
  readonly progress: TaskProgress;
  readonly signal: StopSignal;
  /** Set for a batch: all of its tasks in order, of which this is the first. */
  readonly batch?: readonly Assignment[];
  readonly throttle: Throttle;
}

export interface FinishedAttempt {
  readonly result: AttemptResult;
  /** What the attempt depended on. A member's has only its variables and files; the rest is in its node's. */
  readonly fingerprint?: Fingerprint;
  /** For a batch: how it ended for each of its first tasks, and its id. It has not run for any later ones. */
  readonly batch?: { readonly each: readonly FinishedAttempt[]; readonly taskId: string | undefined };
}

const hasOtherName = ({ asset, name }: Node): boolean => asset !== undefined && asset !== name;

const aliasesOf = ({ inputs }: Node): Pairs<string> =>
  inputs.filter(hasOtherName).map(({ asset = "", name }) => [asset, name]);

function pythonTaskOf(records: Records, graph: Graph, node: Node, dirs: Directories): PythonTask | undefined {
  const [code, bundle] = [pythonOf(graph, node), graph.python?.bundle];
  if (!code || !bundle) return undefined;
  return {
    bundle,
    graph: graph.nameInFile ?? graph.name,
    dirs,
    read: () => records.definitions.bundle(bundle),
    interpreter: graph.interpreter,
    code,
  };
}

export class Attempts {
  private readonly secrets: TaskSecrets;
  /** The members of a node share their upstreams, which are then loaded once. */
  private readonly inputs = new WeakMap<readonly Upstream[], Promise<Inputs>>();

  private readonly outputs: OutputCache;
  private readonly tablesPlace: TablesPlace;

  constructor(private readonly options: AttemptsOptions) {
    this.outputs = new OutputCache(options.records.blobs);
    this.tablesPlace = new TablesPlace(options);
    this.secrets = new TaskSecrets(options.platform);
  }

  async run(assignment: Assignment): Promise<FinishedAttempt> {
    const { offer, graph, node, progress, signal } = assignment;
    const { records, platform, localize, branchTasks, onNotReady } = this.options;
    const { member, upstreams } = offer;
    const { rerun, attempt } = progress;
    const { env, clock } = platform;
    let secrets = this.secrets.ofGraph(graph);
    let log: LogWriter | undefined;
    let tables: TaskTables | undefined;
    let fingerprint: Fingerprint | undefined;
    const batch =
      assignment.batch &&
      new (await import("./batch-attempt.js")).BatchAttempt(this.options, this.tablesPlace, assignment.batch);
    const endWith = (result: AttemptResult): FinishedAttempt => batch?.endAll(result) ?? { result, fingerprint };
    this.tablesPlace.begin();
    try {
      secrets = this.secrets.withProjectFiles(secrets, offer.dirs);
      const local = localize ? await localize(graph, node, offer.dirs) : offer.dirs;
      const placing =
        branchTasks && (batch?.placeOnBranch(local) ?? branchTasks.place({ graph, node, run: offer.run, dirs: local }));
      const dirs = placing ? await placing : local;
      const loading =
        batch?.loadInputs(this.outputs) ?? this.inputs.get(upstreams) ?? loadInputs(this.outputs, graph, upstreams);
      if (member !== undefined) this.inputs.set(upstreams, loading);
      let [inputs, { item }] = [await loading, offer];
      const run = batch?.run() ?? offer.run;
      const execute = branchTasks?.around({ graph, node, run, dirs }, this.options.execute) ?? this.options.execute;
      const files = this.tablesPlace.known ?? (await this.tablesPlace.find());
      const start = this.tablesPlace.startOf(assignment);
      const openTables = async (): Promise<TaskTables> => {
        const place = await this.tablesPlace.filesOf(assignment, files);
        return new (await import("./task-tables.js")).TaskTables(this.options, assignment, place, dirs.work);
      };
      if (mayHoldTables(item) || inputs.upstreams.some(({ output }) => mayHoldTables(output))) {
        tables = await openTables();
        [inputs, item] = await tables.localize(inputs, item);
      }
      const scope = { run, dirs, env, node, member, rerun, attempt, inputs, item };
      if (batch) await batch.takeFingerprints(dirs);
      else if (member === undefined) {
        const patterns = node.reads.length > 0 && readPatterns(node, run, dirs);
        const reads = patterns ? await hashReads(platform.disk, graph, patterns, dirs) : undefined;
        fingerprint = fingerprintBefore(assignment, reads, clock.now());
      }
      const params = renderParams(node.params, scope);
      const cwd = node.cwd ? resolve(taskFolder(dirs), renderFolder(node.cwd, scope)) : taskFolder(dirs);
      secrets = this.secrets.ofTask(secrets, node, params, cwd);
      const logName = blobNames.log(offer.run.id, node.id, { member, rerun, attempt });
      log = new LogWriter(batch?.log ?? records.logs, logName, secrets, platform);
      const dbt = isDbtCall(node.params)
        ? new (await import("../../dbt/link/worker.js")).WorkerLink(records, clock, { graph, node, dirs })
        : undefined;
      if (signal.aborted) return { result: { kind: "lost" } };
      const bundle = bundleOf(graph, node);
      const startedAtMs = clock.now();
      const unmasked = await execute({
        graph: run.graph,
        graphId: graph.id,
        partition: run.partition,
        node: node.name,
        branch: records.branch?.name,
        taskId: taskId(run.graph, run.partition, node.name, rerun),
        idempotencyKey: idempotencyKey(run.id, node.id, member, rerun),
        number: attempt,
        firstStartedAtMs: progress.first_started_at_ms ?? clock.now(),
        params,
        cwd,
        inputs,
        item,
        partitionItem: graph.keying && partitionItemOf(run.partition, run.item),
        bounds: run.bounds,
        partitions: run.partitions,
        vars: run.vars,
        parts: node.parts,
        aliases: aliasesOf(node),
        assets: hasParts(node) ? node.assets : undefined,
        // The rows that a batch's query finds are a table, which is split and then counted.
        isCheck: node.check !== undefined && !(batch && params.operator === "sql"),
        timezone: graph.partitioning.timezone,
        tableStart: files && `${files.folder}/${start}`,
        split: batch?.splitOfQuery(files, secrets),
        script:
          bundle === undefined
            ? undefined
            : { bundle, graph: graph.nameInFile ?? graph.name, dirs, read: () => records.definitions.bundle(bundle) },
        python: graph.python && pythonTaskOf(records, graph, node, dirs),
        isLast: progress.failures >= node.retry.retries,
        log,
        signal,
        mask: (text) => secrets.mask(text),
        addVariables(pairs) {
          secrets = secrets.with(pairs);
          log?.maskWith(secrets);
        },
        readState: this.readState,
        throttle: assignment.throttle,
        dbt,
      });
      // A program that is told to stop may exit 0 with its work half done.
      if (signal.aborted) return { result: { kind: "lost" } };
      let result = withoutSecrets(unmasked, secrets);
      if (batch)
        return await batch.conclude(result, {
          scope,
          cwd,
          startedAtMs,
          files,
          secrets,
          hasTableInputs: tables !== undefined,
        });
      if (result.kind === "succeeded" && mayHoldTables(result.output)) tables ??= await openTables();
      if (tables) result = await tables.complete(result, secrets);
      return await conclude(this.options, assignment, scope, startedAtMs, { result, fingerprint });
    } catch (error) {
      if (error instanceof TaskError) {
        if ((tables || batch) && signal.aborted) return { result: { kind: "lost" } };
        const cause = error.isTransient ? "transient" : "final";
        return endWith({ kind: "failed", error: secrets.maskError(error.message), cause });
      }
      this.inputs.delete(upstreams);
      if (!onNotReady || !(error instanceof UserError)) throw error;
      const reason = secrets.maskError(error.message);
      onNotReady(reason);
      return { result: workerNotReady(reason) };
    } finally {
      await log?.close();
      if (log && batch) await batch.log?.copyEnd(log.recent());
      if (tables) await tables.close();
      this.tablesPlace.end(assignment);
    }
  }

  /** Removes what was kept for later attempts. */
  close(): Promise<void> {
    return this.tablesPlace.close();
  }

  private readonly readState = async ({ bucket, key }: StateKey): Promise<string | undefined> => {
    let isKey = false;
    try {
      checkKey(key);
      isKey = true;
      return (await this.options.records.stateBucket(bucket).get(key))?.value;
    } catch (error) {
      throw error instanceof DeniedError || (!isKey && error instanceof StoreError)
        ? new TaskError(error.message)
        : error;
    }
  };
}
