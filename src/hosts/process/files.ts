// Traces the files that each task in a runner uses, whether it reads them or a variable holds their content.
import { rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { datingOf } from "../../model/dated-paths.js";
import { type Access, joinTraces, type Trace } from "../../model/trace.js";
import { callSites, installHooks, untraced } from "../../system/tracing/node-hooks.js";
import { tracingVariables } from "../../system/tracing/variables.js";
import type { Call } from "../protocol.js";
import type { Reaches } from "./reaches.js";
import { report } from "./reports.js";

/** Offsets in the bundle's code, innermost first. */
type Stack = readonly number[];

interface Use {
  readonly access?: Access;
  readonly command?: { readonly argv: readonly string[]; readonly cwd: string };
  readonly stack: Stack;
}

interface Held {
  readonly trace: Trace;
  readonly stack: Stack;
}

/** After this many reads a task is reading data, not settings, and taking more stack traces would slow it. */
const stacksMax = 64;
const ownFolder = dirname(fileURLToPath(import.meta.resolve("#host")));

export class Files {
  /** The uses of each task. Task 0 is the script's top level. */
  private readonly uses = new Map<number, Map<string, Use>>([[0, new Map()]]);
  private readonly loaded: Held[] = [];
  /** The files that earlier tasks read and a variable may still hold, by path. */
  private readonly kept = new Map<string, Held>();
  private readonly folder: string;
  private readonly url: string;
  private reaches: (() => Promise<Reaches>) | undefined;

  constructor(
    bundle: string,
    private readonly taskOf: () => number,
    private readonly isRunning: (task: number) => boolean,
  ) {
    [this.folder, this.url] = [dirname(dirname(bundle)), pathToFileURL(bundle).href];
    installHooks({
      used: (access) => {
        const { use, path, pattern } = access;
        if (!path.startsWith(this.folder) && !path.startsWith(ownFolder))
          this.note(`${use} ${path} ${pattern}`, { access });
      },
      ran: (argv, cwd) => this.note(JSON.stringify([argv, cwd]), { command: { argv, cwd } }),
      // The analysis of the script's code finds the functions that use an addon.
      loadedAddon() {},
      variablesFor: (env) => (this.taskOf() > 0 ? tracingVariables(this.reportOf(this.taskOf()), env) : undefined),
    });
  }

  /** Ends the tracing of the script's top level. The files that it read count as code. */
  async finishLoading(reaches: () => Promise<Reaches>): Promise<void> {
    const uses = [...(this.uses.get(0)?.values() ?? [])];
    this.uses.delete(0);
    this.reaches = reaches;
    const written = new Set(uses.flatMap(({ access }) => (access?.use === "write" ? access.path : [])));
    for (const use of uses) {
      const { accesses, unseen } = await this.traceOfUses([use], undefined);
      const read = accesses.filter(({ path }) => !written.has(path));
      const asCode = read.map(
        (access): Access => (access.pattern === undefined ? { ...access, use: "code" } : { ...access, isAtLoad: true }),
      );
      this.loaded.push({ trace: { accesses: asCode, unseen }, stack: use.stack });
    }
    this.announce(this.loaded);
  }

  /** Returns a finished task's trace. Returns undefined, without a promise, for the usual task that uses no file. */
  take(task: number, call: Call): Promise<Trace> | undefined {
    const uses = [...(this.uses.get(task)?.values() ?? [])];
    this.uses.delete(task);
    return uses.length + this.loaded.length + this.kept.size > 0 ? this.traceOfTask(task, call, uses) : undefined;
  }

  private reportOf = (task: number): string => join(this.folder, `trace-${process.pid}-${task}`);

  private note(key: string, use: Omit<Use, "stack">): void {
    const task = this.taskOf();
    const uses = this.uses.get(task) ?? (this.isRunning(task) ? new Map<string, Use>() : undefined);
    if (!uses) return;
    this.uses.set(task, uses);
    const sites = task === 0 || uses.size < stacksMax ? callSites() : [];
    const stack = sites.flatMap((site) => (site.getFileName() === this.url ? site.getPosition() : []));
    // The top level may read one file in two places. A use with no stack is Node continuing the first read.
    const place = task === 0 && stack.length > 0 && uses.has(key) ? `${key} ${stack}` : key;
    if (!uses.has(place)) uses.set(place, { ...use, stack });
  }

  private async traceOfUses(uses: readonly Use[], file: string | undefined): Promise<Trace> {
    const accesses = uses.flatMap(({ access }) => access ?? []);
    const commands = uses.flatMap(({ command }) => command ?? []);
    if (commands.length === 0) return { accesses };
    const [{ Scan }, { traceOf }] = await Promise.all([
      import("../../system/tracing/scan.js"),
      import("../../system/tracing/reports.js"),
    ]);
    return untraced(() => {
      const scan = new Scan(false);
      for (const { argv, cwd } of commands) scan.start(argv, cwd, process.env);
      const trace = joinTraces({ accesses }, traceOf(scan, file, process.cwd(), process.env));
      if (file) rmSync(file, { force: true });
      return trace;
    });
  }

  private async traceOfTask(task: number, call: Call, uses: readonly Use[]): Promise<Trace> {
    const own = await this.traceOfUses(uses, this.reportOf(task));
    const reach = (await this.reaches?.())?.of(call);
    if (!reach) return own;
    const loaded = this.loaded.filter(({ stack }) => reach.usesLoaded(stack));
    const kept = [...this.kept.values()].filter(({ stack }) => reach.usesKept(stack));
    const written = new Set(own.accesses.flatMap(({ use, path }) => (use === "write" ? path : [])));
    for (const { access, stack } of uses) {
      if (!access || access.stamp === undefined || stack.length === 0 || this.kept.has(access.path)) continue;
      // A partition's own data may go into a variable, but no other partition reads it from there.
      const isShared = !written.has(access.path) && datingOf(access.path, call.bounds) !== "own";
      if (!isShared || this.kept.size >= stacksMax || !reach.usesKept(stack)) continue;
      const held = { trace: { accesses: [access] }, stack };
      this.kept.set(access.path, held);
      this.announce([held]);
    }
    return joinTraces(...[...loaded, ...kept].map(({ trace }) => trace), own);
  }

  /** Reports files whose content is in memory. The worker retires this runner once one of them changes. */
  private announce(held: readonly Held[]): void {
    const files = held
      .flatMap(({ trace }) => trace.accesses)
      .flatMap(({ path, stamp }) => (stamp === undefined ? [] : [[path, stamp] as const]));
    if (files.length > 0) report({ type: "holds", files });
  }
}
