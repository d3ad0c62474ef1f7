// Runs one attempt: loads its inputs, renders its templates, calls its operator, and keeps secrets out of the result.

import { resolve } from "node:path";
import { countedEnv, hashEnv } from "../model/environment.js";
import { TaskError, UserError } from "../model/errors.js";
import { asOf, fingerprintOf, isDbtCall, varsUsedBy } from "../model/fingerprint.js";
import { completed, hashReads, readPatterns } from "../model/footprint.js";
import { bundleOf, type Graph, hasParts, type Node } from "../model/graph.js";
import { idempotencyKey, taskId } from "../model/ids.js";
import { type Json, memberMap } from "../model/json.js";
import { blobNames } from "../model/keys.js";
import type { Fingerprint, Places, Progress, StateKey } from "../model/records.js";
import { renderFolder, renderParams } from "../model/render.js";
import type { Inputs } from "../model/scope.js";
import type { StopSignal } from "../model/stop.js";
import type { Ending, Execute, Offer, Script, Upstream } from "../model/task.js";
import { quote, someOf } from "../model/text.js";
import type { World } from "../model/world.js";
import type { Records } from "../records/records.js";
import { loadInputs, OutputCache } from "../records/values.js";
import { checkKey } from "../store/names.js";
import { DeniedError, StoreError } from "../store/store.js";
import { mayHaveFound, storeFoundFiles } from "./found-files.js";
import { LogWriter } from "./log.js";
import { guarded, TaskSecrets } from "./task-secrets.js";

export interface AttemptsOptions {
  readonly records: Records;
  readonly world: World;
  readonly execute: Execute;
  /** Returns a task's directories on this machine. @throws TaskError if one is missing. */
  readonly localize?: ((graph: Graph, node: Node, places: Places) => Promise<Places>) | undefined;
  /** Reports why this machine cannot start a task, which then waits. Without this, the error stops the worker. */
  readonly onHindrance?: ((message: string) => void) | undefined;
}

/** Returns the result that makes a task wait because this machine cannot start it. */
export const hindered = (reason: string) =>
  ({ kind: "not_yet", againMs: 10_000, reason: `its worker to be mended: ${reason}` }) as const;

export interface Assignment {
  readonly offer: Offer;
  readonly graph: Graph;
  readonly node: Node;
  readonly progress: Progress;
  readonly signal: StopSignal;
}

export interface Made {
  readonly ending: Ending;
  /** A member's fingerprint has only the variables and files that it used. Its node's was taken at submission. */
  readonly fingerprint?: Fingerprint | undefined;
}

const failedCheck: Ending = { kind: "failed", error: "the check gave false", cause: "final" };

/** Checks that an output has a value for each of the node's assets. @throws TaskError */
function checkParts({ assets }: Node, output: Json): void {
  const given = memberMap(output);
  const missing = assets.filter((asset) => !given.has(asset));
  if (missing.length === 0) return;
  const shape = `{${someOf(
    assets.map((asset) => `${quote(asset)}: …`),
    8,
  )}}`;
  throw new TaskError(
    `its output lacks ${someOf(missing.map(quote))}; with a list in "produces" it is an object by asset name: ${shape}`,
  );
}

export class Attempts {
  private readonly secrets: TaskSecrets;
  /** The members of a node share their upstreams, which are then loaded once. */
  private readonly inputs = new WeakMap<readonly Upstream[], Promise<Inputs>>();

  private readonly outputs: OutputCache;

  constructor(private readonly options: AttemptsOptions) {
    this.outputs = new OutputCache(options.records.blobs);
    this.secrets = new TaskSecrets(options.world);
  }

  async make({ offer, graph, node, progress, signal }: Assignment): Promise<Made> {
    const { records, world, execute, localize, onHindrance } = this.options;
    const { run, member, item, upstreams } = offer;
    const { rerun, attempt } = progress;
    const { env, clock } = world;
    let secrets = this.secrets.ofGraph(graph, offer.places);
    let log: LogWriter | undefined;
    let fingerprint: Fingerprint | undefined;
    try {
      const places = localize ? await localize(graph, node, offer.places) : offer.places;
      const loading = this.inputs.get(upstreams) ?? loadInputs(this.outputs, upstreams);
      if (member !== undefined) this.inputs.set(upstreams, loading);
      const inputs = await loading;
      const scope = { run, places, env, node: node.name, member, rerun, attempt, inputs, item };
      const reads =
        member === undefined && node.reads.length > 0
          ? await hashReads(world.disk, graph, readPatterns(node, run, places), places)
          : undefined;
      if (member === undefined)
        fingerprint = asOf(clock.now(), run.bounds, fingerprintOf(graph, node, upstreams, reads, run.vars));
      const params = renderParams(node.params, scope);
      const cwd = node.cwd ? resolve(places.work, renderFolder(node.cwd, scope)) : places.work;
      secrets = this.secrets.ofTask(secrets, node, params, cwd);
      log = new LogWriter(records.blobs, blobNames.log(run.id, node.name, { member, rerun, attempt }), secrets, clock);
      const dbt = isDbtCall(node.params)
        ? new (await import("./dbt-link.js")).WorkerLink(records, clock, { graph, node, places })
        : undefined;
      if (signal.aborted) return { ending: { kind: "lost" } };
      const startedAtMs = clock.now();
      const told = await execute({
        graph: run.graph,
        partition: run.partition,
        node: node.name,
        taskId: taskId(run.graph, run.partition, node.name, rerun),
        idempotencyKey: idempotencyKey(run.id, node.name, member, rerun),
        number: attempt,
        firstStartedAtMs: progress.first_started_at_ms ?? clock.now(),
        params,
        cwd,
        inputs,
        item,
        bounds: run.bounds,
        vars: run.vars,
        parts: node.parts,
        script: this.scriptOf(graph, node, places),
        isLast: progress.failures >= node.retry.retries,
        log,
        signal,
        mask: (text) => secrets.mask(text),
        addVariables(pairs) {
          secrets = secrets.with(pairs);
          log?.maskWith(secrets);
        },
        readState: this.readState,
        dbt,
      });
      // A program that is told to stop may exit 0 with its work half done.
      if (signal.aborted) return { ending: { kind: "lost" } };
      const ending = guarded(told, secrets);
      // A failed check is the only failure that a later change can make stale.
      if (ending.kind === "succeeded" || (ending.kind === "failed" && node.check)) {
        const [{ trace }, variables] = [ending, hashEnv(countedEnv(graph, node, ending.trace?.variables), env)];
        if (variables) fingerprint = { code: "", ...fingerprint, env: variables };
        if (mayHaveFound(graph, node, trace)) {
          const found = await storeFoundFiles(records, world, { graph, node, run, places, startedAtMs, trace });
          if (found.found || found.found_blob) fingerprint = { code: "", ...fingerprint, ...found };
        }
      }
      if (ending.kind !== "succeeded") return { ending, fingerprint };
      if (ending.usedVars)
        fingerprint = { code: "", ...fingerprint, vars: varsUsedBy(node, run.vars, ending.usedVars) };
      if (node.check && ending.output === "false") return { ending: failedCheck, fingerprint };
      const hasSkipped = ending.skips !== undefined;
      if (hasParts(node) && !hasSkipped) checkParts(node, ending.output);
      if (member === undefined && fingerprint && node.reads.length + node.writes.length > 0) {
        fingerprint = await completed(
          world.disk,
          graph,
          hasSkipped ? { ...node, writes: [] } : node,
          scope,
          fingerprint,
        );
      }
      return { ending, fingerprint };
    } catch (error) {
      if (error instanceof TaskError)
        return { ending: guarded({ kind: "failed", error: error.message, cause: "final" }, secrets), fingerprint };
      this.inputs.delete(upstreams);
      if (!onHindrance || !(error instanceof UserError)) throw error;
      const reason = secrets.maskError(error.message);
      onHindrance(reason);
      return { ending: hindered(reason) };
    } finally {
      await log?.close();
    }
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

  private scriptOf(graph: Graph, node: Node, places: Places): Script | undefined {
    const bundle = bundleOf(graph, node);
    if (bundle === undefined) return undefined;
    return { bundle, places, read: () => this.options.records.definitions.bundle(bundle) };
  }
}
