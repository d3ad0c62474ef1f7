// Traces the files that each task in a runner uses, whether it reads them or their content is in a variable.
import { rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { comparePathDate } from "../../../core/staleness/dated-paths.js";
import { type FileAccess, joinTraces, type Trace } from "../../../core/staleness/trace.js";
import { callSites, installHooks, untraced } from "../../../platform/tracing/node-hooks.js";
import { tracingVariables } from "../../../platform/tracing/variables.js";
import type { GraphDraft } from "../draft.js";
import type { FunctionCall } from "../protocol.js";
import type { analyseBundle } from "./reaches.js";
import { currentTask, report } from "./reports.js";

/** Offsets in the bundle's code, innermost first. */
type Stack = readonly number[];

interface Use {
  readonly access?: FileAccess;
  readonly command?: { readonly argv: readonly string[]; readonly cwd: string };
  readonly stack: Stack;
}

interface HeldFile {
  readonly trace: Trace;
  readonly stack: Stack;
}

/** The most reads of a task that get a stack trace. Beyond that it is reading data, and traces would slow it. */
const stacksMax = 64;
const ownFolder = dirname(fileURLToPath(import.meta.resolve("#runner")));

export class FileTracer {
  /** The uses of each task. Task 0 is the top level of the TypeScript graph. */
  private readonly uses = new Map<number, Map<string, Use>>([[0, new Map()]]);
  private readonly loaded: HeldFile[] = [];
  /** The files that earlier tasks read and that may still be in a variable, by path. */
  private readonly kept = new Map<string, HeldFile>();
  private readonly folder: string;
  private readonly url: string;
  private drafts: readonly GraphDraft[] = [];
  private reaches?: Promise<ReturnType<typeof analyseBundle>>;

  constructor(
    private readonly bundle: string,
    private readonly isRunning: (task: number) => boolean,
  ) {
    [this.folder, this.url] = [dirname(dirname(bundle)), pathToFileURL(bundle).href];
    installHooks({
      used: (access) => {
        const { use, path, pattern } = access;
        if (!path.startsWith(this.folder) && !path.startsWith(ownFolder))
          this.record(`${use} ${path} ${pattern}`, { access });
      },
      ran: (argv, cwd) => this.record(JSON.stringify([argv, cwd]), { command: { argv, cwd } }),
      // The analysis of the script's code finds the functions that use an addon.
      loadedAddon() {},
      variablesFor: (env) => (currentTask() > 0 ? tracingVariables(this.reportOf(currentTask()), env) : undefined),
    });
  }

  /** Ends the tracing of the script's top level. The files that it read count as code. */
  async finishLoading(drafts: readonly GraphDraft[]): Promise<void> {
    const uses = [...(this.uses.get(0)?.values() ?? [])];
    this.uses.delete(0);
    this.drafts = drafts;
    const written = new Set(uses.flatMap(({ access }) => (access?.use === "write" ? access.path : [])));
    for (const use of uses) {
      const { accesses, unseen } = await this.traceOfUses([use], undefined);
      const read = accesses.filter(({ path }) => !written.has(path));
      const asCode = read.map(
        (access): FileAccess =>
          access.pattern === undefined ? { ...access, use: "code" } : { ...access, isAtLoad: true },
      );
      this.loaded.push({ trace: { accesses: asCode, unseen }, stack: use.stack });
    }
    this.reportHeld(this.loaded);
  }

  /** Returns a finished task's trace. Returns undefined, without a promise, for the usual task that uses no file. */
  take(task: number, call: FunctionCall): Promise<Trace> | undefined {
    const uses = [...(this.uses.get(task)?.values() ?? [])];
    this.uses.delete(task);
    return uses.length + this.loaded.length + this.kept.size > 0 ? this.traceOfTask(task, call, uses) : undefined;
  }

  private reportOf = (task: number): string => join(this.folder, `trace-${process.pid}-${task}`);

  private record(key: string, use: Omit<Use, "stack">): void {
    const task = currentTask();
    const uses = this.uses.get(task) ?? (this.isRunning(task) ? new Map<string, Use>() : undefined);
    if (!uses) return;
    this.uses.set(task, uses);
    const sites = task === 0 || uses.size < stacksMax ? callSites() : [];
    const stack = sites.flatMap((site) => (site.getFileName() === this.url ? site.getPosition() : []));
    // The top level may read one file in two places. A use with no stack is Node continuing the first read.
    const useKey = task === 0 && stack.length > 0 && uses.has(key) ? `${key} ${stack}` : key;
    if (!uses.has(useKey)) uses.set(useKey, { ...use, stack });
  }

  private async traceOfUses(uses: readonly Use[], file: string | undefined): Promise<Trace> {
    const accesses = uses.flatMap(({ access }) => access ?? []);
    const commands = uses.flatMap(({ command }) => command ?? []);
    if (commands.length === 0) return { accesses };
    const [{ CommandScan }, { readTrace }] = await Promise.all([
      import("../../../platform/tracing/scan.js"),
      import("../../../platform/tracing/reports.js"),
    ]);
    return untraced(() => {
      const scan = new CommandScan(false);
      for (const { argv, cwd } of commands) scan.start(argv, cwd, process.env);
      const trace = joinTraces({ accesses }, readTrace(scan, file, process.cwd(), process.env));
      if (file) rmSync(file, { force: true });
      return trace;
    });
  }

  /** Returns a task's own trace, plus the files that were read earlier into variables that its function can reach. */
  private async traceOfTask(task: number, call: FunctionCall, uses: readonly Use[]): Promise<Trace> {
    const own = await this.traceOfUses(uses, this.reportOf(task));
    this.reaches ??= import("./reaches.js").then(({ analyseBundle }) => analyseBundle(this.bundle, this.drafts));
    const reach = (await this.reaches)(call);
    if (!reach) return own;
    const loaded = this.loaded.filter(({ stack }) => reach.usesLoaded(stack));
    const kept = [...this.kept.values()].filter(({ stack }) => reach.usesCached(stack));
    const written = new Set(own.accesses.flatMap(({ use, path }) => (use === "write" ? path : [])));
    for (const { access, stack } of uses) {
      if (!access || access.stamp === undefined || stack.length === 0 || this.kept.has(access.path)) continue;
      // A partition's own data may go into a variable, but no other partition reads it from there.
      const isShared = !written.has(access.path) && comparePathDate(access.path, call.bounds) !== "own";
      if (!isShared || this.kept.size >= stacksMax || !reach.usesCached(stack)) continue;
      const held = { trace: { accesses: [access] }, stack };
      this.kept.set(access.path, held);
      this.reportHeld([held]);
    }
    return joinTraces(...[...loaded, ...kept].map(({ trace }) => trace), own);
  }

  /** Reports files whose content is in memory. The worker retires this runner once one of them changes. */
  private reportHeld(held: readonly HeldFile[]): void {
    const files = held
      .flatMap(({ trace }) => trace.accesses)
      .flatMap(({ path, stamp }) => (stamp === undefined ? [] : [[path, stamp] as const]));
    if (files.length > 0) report({ type: "holds", files });
  }
}
