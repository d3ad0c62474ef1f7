// Guesses from a node's definition and scripts which files its task would use. The guess stands in where no task was
// traced: for a mark, for accepted code, and for a result in format 1.
import { relative, resolve } from "node:path";
import { decodeBundle } from "../definition/bundle.js";
import { TaskError } from "../model/errors.js";
import { isIgnored, isWithin, nameOfPath } from "../model/file-names.js";
import { foundIn } from "../model/finder.js";
import { withHashes } from "../model/found.js";
import { bundleOf, functionOf, type Graph, type Node } from "../model/graph.js";
import { safePartition } from "../model/ids.js";
import type { Found, Listing, Places } from "../model/records.js";
import { Inputs, plainText, resolve as resolveTemplate } from "../model/scope.js";
import type { RunRef } from "../model/task.js";
import type { Template } from "../model/template.js";
import { computed, joinTraces, pathsMentionedIn, type Trace } from "../model/trace.js";
import type { ProjectFiles } from "../records/found.js";
import type { Control } from "./control.js";

export interface Expected {
  readonly found: Found | undefined;
  /** Patterns of the files that may belong to a single partition. Empty if a run was given. */
  readonly guesses: readonly Pick<Listing, "folder" | "pattern">[];
}

const noRun = { graph: "", partition: "", id: "" };
/** Checks for a script's module, which counts as part of its bundle instead. */
const isBundled = (path: string): boolean => /\.[cm]?[jt]sx?$/.test(path);

export class ExpectedFiles {
  private readonly places: Places;
  private mentions: Promise<string[]> | undefined;

  constructor(
    private readonly control: Control,
    private readonly graph: Graph,
    places: Places,
    private readonly files: ProjectFiles,
  ) {
    this.places = { dir: places.origin ?? places.dir, work: places.work };
  }

  async of(node: Node, run?: RunRef): Promise<Expected> {
    const { control, places, files } = this;
    const trace = joinTraces(await this.ofProgram(node, run), await this.ofFunction(node));
    const guesses = trace.accesses.flatMap(({ use, path, pattern = "" }) =>
      use === "guess" && !run ? { folder: nameOfPath(path, places), pattern } : [],
    );
    const found = await foundIn(trace, {
      disk: control.world.disk,
      places,
      run: run ?? noRun,
      startedAtMs: Infinity,
      endedAtMs: 0,
      shipped: () => files.shipped(),
      isFromUpstream: async () => false,
    });
    if (!found || !files.isCopied) return { found, guesses };
    return { found: withHashes(found, await files.shipped()), guesses };
  }

  /** Returns an existing file or folder in `graph.work` that the node's command reads. */
  async neededInWork(node: Node): Promise<string | undefined> {
    const [{ disk }, { work }] = [this.control.world, this.places];
    const { accesses = [] } = (await this.ofProgram(node, undefined)) ?? {};
    const written = new Set(accesses.flatMap(({ use, path }) => (use === "write" ? path : [])));
    for (const { use, path, pattern = "*" } of accesses) {
      if (!["code", "read", "list"].includes(use) || written.has(path) || !isWithin(work, path)) continue;
      if (path !== work && disk.stat(path) && !isIgnored(path, this.places)) return relative(work, path);
      const [listed] = path === work && use === "list" ? await disk.match(work, [pattern]) : [];
      if (listed !== undefined) return listed;
    }
    return undefined;
  }

  private async ofProgram(node: Node, run: RunRef | undefined): Promise<Trace | undefined> {
    const { params } = node;
    if (params.operator !== "shell" && params.operator !== "subprocess") return undefined;
    const { world } = this.control;
    const env = Object.fromEntries(
      Object.entries(world.env).flatMap(([name, value]) => (value ? [[name, value]] : [])),
    );
    const scope = {
      run: run ?? noRun,
      places: this.places,
      env,
      node: node.name,
      rerun: 0,
      attempt: 0,
      inputs: new Inputs([]),
    };
    const textFor = (part: Template[number]): string => {
      if (!run && typeof part !== "string" && /^(partition|run)/.test(part.text)) return computed;
      try {
        return plainText(resolveTemplate([part], scope));
      } catch (error) {
        if (!(error instanceof TaskError)) throw error;
        return computed;
      }
    };
    const textOf = (template: Template): string => template.map(textFor).join("");
    // A value reaches the shell through a variable, as it does when the task runs.
    const inCommand = (part: Template[number], at: number): string => {
      const value = textFor(part);
      if (typeof part === "string" || part.raw || /^[\w\0./:=-]*$/.test(value)) return value;
      env[`value${at}`] = value;
      return `\${value${at}}`;
    };
    const argv =
      params.operator === "shell" ? ["sh", "-c", params.command.map(inCommand).join("")] : params.argv.map(textOf);
    for (const [name, value] of params.env ?? []) env[name] = textOf(value);
    env.FRESHET_PARTITION = env.SWALE_PARTITION = run ? safePartition(run.partition) : computed;
    return world.disk.scan({ argv, cwd: resolve(this.places.work, textOf(node.cwd ?? [])), env });
  }

  private async ofFunction(node: Node): Promise<Trace | undefined> {
    const bundle = bundleOf(this.graph, node);
    if (bundle === undefined) return undefined;
    const {
      loads = [],
      mentions = [],
      native,
    } = functionOf(this.graph, node) ?? { mentions: await this.mentionsIn(bundle) };
    const scan = (paths: readonly string[], use: "code" | "mentioned"): Promise<Trace> | undefined => {
      const [wanted, folders] = [paths.filter((path) => !isBundled(path)), [this.places.dir, this.places.work]];
      return wanted.length > 0 ? this.control.world.disk.scan({ paths: wanted, folders, use }) : undefined;
    };
    return joinTraces(await scan(loads, "code"), await scan(mentions, "mentioned"), {
      accesses: [],
      unseen: native && "data",
    });
  }

  /** Returns the paths mentioned anywhere in a bundle. A definition in format 1 does not list them by function. */
  private mentionsIn(bundle: string): Promise<string[]> {
    this.mentions ??= this.control.records.definitions.bundle(bundle).then((bytes) => {
      const parts = decodeBundle(bytes).code.split(/^(?=\/\/ )/m);
      return pathsMentionedIn(parts.filter((part) => !/^.*node_modules\//.test(part)).join(""));
    });
    return this.mentions;
  }
}
