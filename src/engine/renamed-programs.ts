// Judges the result of a program or an operator after a rename. Its hashes cover the text of a command and its scripts,
// so that text is compared as it would have read under the names that the result was made with.

import { basename } from "node:path";
import { asWritten, type Graph, type NameUse, type Node } from "../core/graph/graph.js";
import { declarationOf, isDbtCall, type Params } from "../core/graph/operators.js";
import type { Platform } from "../core/platform.js";
import type { Directories, Fingerprint, Hashes, TaskNames, TracedFiles } from "../core/records/records.js";
import { isCodeFile } from "../core/staleness/file-kinds.js";
import { pathOfName } from "../core/staleness/file-names.js";
import { codeHashes, digest, hashCode } from "../core/staleness/fingerprint.js";
import { hasChanges, inputsSpelling, isGone, outputSpelling, renamedItself } from "../core/staleness/names.js";
import {
  holdsNames,
  type ProgramNames,
  pipesInputsToScript,
  TextNames,
  textOfPart,
} from "../core/staleness/program-names.js";
import { referencesOf, type Template } from "../core/templates/parse.js";
import type { Records } from "../storage/records/records.js";
import { getOrCreate } from "../util/collections/get-or-create.js";

/** The size from which a file is taken for something other than a script. */
const scriptBytesMax = 2 ** 20;

interface Hashed {
  /** The hash of the text as it is, and with the earlier names. */
  readonly now: string;
  readonly before: string;
  readonly texts: readonly TextNames[];
}

/** One node's code, against one earlier naming. */
interface Comparison {
  readonly names: ProgramNames;
  readonly command: Hashed;
  readonly isNameInPath: boolean;
  readonly scripts: Map<string, Promise<Hashed | undefined>>;
}

export interface CarriedOver {
  /** The fingerprint, with today's hashes for the code that differs only in names. */
  readonly fingerprint: Fingerprint;
  /** Set if the rename itself may change what the node does. */
  readonly nameUse?: NameUse;
}

const textOf = (template: Template): string => template.map(textOfPart).join("");

function respelledTemplate(template: Template, names: TextNames): Template {
  let end = 0;
  return template.map((part) => {
    const start = end;
    end += textOfPart(part).length;
    return typeof part === "string" ? names.respelled(start, end) : part;
  });
}

/** Returns the templates, outside a program's text, that say where a node's work is. A request's body does not. */
function locationsOf({ params, cwd = [], each = [], writes }: Node): Template[] {
  const isProgram = params.operator === "shell" || params.operator === "subprocess";
  const own = isProgram
    ? (params.env ?? []).map(([, value]) => value)
    : params.operator === "http"
      ? [params.url]
      : declarationOf(params.operator).templates(params);
  return [...own, cwd, each, ...writes];
}

/** Respells the flags that tell `freshet dbt` each asset's name. A renamed model is another table, and still differs. */
function respelledDbt(argv: readonly Template[], spell: (name: string) => string): Template[] {
  const respell = (text: string): string => text.replace(/(?<=^--expect=)\w+/, spell);
  return argv.map((word) => word.map((part) => (typeof part === "string" ? respell(part) : part)));
}

/** Caches what it reads, so use a new instance for each check. */
export class RenamedPrograms {
  private readonly comparisons = new Map<string, Comparison>();
  private shipped?: Promise<ReadonlyMap<string, Uint8Array>>;

  constructor(
    private readonly from: { readonly records: Records; readonly platform: Platform },
    private readonly graph: Graph,
    private readonly dirs: Directories,
  ) {}

  /** `found` holds the fingerprint's traced files. */
  async carryOver(node: Node, old: Fingerprint, found: TracedFiles | undefined): Promise<CarriedOver> {
    const comparison = getOrCreate(this.comparisons, `${node.id} ${JSON.stringify(old.names)}`, () =>
      this.compare(asWritten(this.graph, node), old.names),
    );
    const { names, command, scripts, isNameInPath } = comparison;
    const texts = new Set(command.texts);
    let isSwapped = false;
    const carried = ({ now, before }: Hashed, stored: string): string => {
      isSwapped ||= stored === now && before !== now && !isDbtCall(node.params);
      return stored === before ? now : stored;
    };
    const carriedFiles = async (hashes: Hashes | undefined, isScript: (name: string) => boolean) => {
      const result = { ...hashes };
      for (const [name, hash] of command.texts.length > 0 ? Object.entries(result) : []) {
        const script = isScript(name) && (await getOrCreate(scripts, name, () => this.script(name, names)));
        if (!script) continue;
        for (const text of script.texts) texts.add(text);
        result[name] = carried(script, hash);
      }
      return hashes && result;
    };
    const code = carried(command, old.code);
    const [files, reads] = [await carriedFiles(found?.code, () => true), await carriedFiles(old.reads, isCodeFile)];
    const all = [...texts];
    // Accepted code was written for the earlier names too.
    const forgotten = all.some(({ isRespelled }) => isRespelled) && { earlier: undefined };
    const traced = found && { found: { ...found, code: files, ...forgotten }, found_blob: undefined };
    const fingerprint = { ...old, code, reads, ...traced, ...forgotten };
    if (isSwapped || all.some(({ readsOldName }) => readsOldName)) return { fingerprint, nameUse: "old" };
    return { fingerprint, nameUse: isNameInPath || usesAsData(all, names) ? "data" : undefined };
  }

  private compare(node: Node, before: TaskNames | undefined): Comparison {
    const { graph } = this;
    const { params } = node;
    const [inputs, output, own] = [
      inputsSpelling(node, before),
      outputSpelling(node, before),
      renamedItself(graph, node, before),
    ];
    const isPiped = params.operator === "shell" && pipesInputsToScript(textOf(params.command));
    const names: ProgramNames = {
      inputs,
      output,
      stdin: params.operator === "subprocess" ? "task" : isPiped ? inputs : undefined,
      isNodeRenamed: own.node !== undefined,
      isGraphRenamed: own.graph !== undefined,
      logsStdout: "stdout" in params && params.stdout === "log",
    };
    const texts: TextNames[] = [];
    const respell = (template: Template, isFilter = false): Template => {
      const text = new TextNames(textOf(template), names, isFilter);
      texts.push(text);
      return respelledTemplate(template, text);
    };
    let earlier: Params<Template> = params;
    if (params.operator === "shell") earlier = { ...params, command: respell(params.command) };
    else if (params.operator === "subprocess" && isDbtCall(params)) {
      const spell = (name: string): string => output.keys.get(name) ?? (name === own.node?.[0] ? own.node[1] : name);
      earlier = { ...params, argv: respelledDbt(params.argv, spell) };
    } else if (params.operator === "subprocess") {
      const [program = "", ...words] = params.argv.map(textOf);
      const isJq = basename(program) === "jq" && words.slice(0, -1).every((word) => /^-[rcejM]+$/.test(word));
      earlier = {
        ...params,
        argv: params.argv.map((word, at) => (isJq && at < words.length ? word : respell(word, isJq))),
      };
    }
    return {
      names,
      command: { now: codeHashes(graph, node).code, before: hashCode(graph, { ...node, params: earlier }).code, texts },
      isNameInPath: Boolean(own.node ?? own.graph) && locationsOf(node).flatMap(referencesOf).some(holdsNames),
      scripts: new Map(),
    };
  }

  private async script(name: string, names: ProgramNames): Promise<Hashed | undefined> {
    const bytes = await this.bytesOf(name);
    if (!bytes || bytes.length > scriptBytesMax || bytes.includes(0)) return undefined;
    // Latin-1 keeps every byte as it is, whatever the file's encoding.
    const text = new TextNames(Buffer.from(bytes).toString("latin1"), names);
    return { now: digest(bytes), before: digest(Buffer.from(text.respelled(), "latin1")), texts: [text] };
  }

  private async bytesOf(name: string): Promise<Uint8Array | undefined> {
    const { graph, dirs } = this;
    const [{ disk }, { definitions }] = [this.from.platform, this.from.records];
    if (graph.shipped && dirs.origin !== undefined) this.shipped ??= definitions.contentsOfFiles(graph.shipped.hash);
    const path = pathOfName(name, dirs);
    return (
      (await this.shipped)?.get(name) ??
      ((disk.stat(path)?.size ?? Infinity) <= scriptBytesMax ? disk.read(path) : undefined)
    );
  }
}

function usesAsData(texts: readonly TextNames[], { inputs, output }: ProgramNames): boolean {
  if (texts.length === 0) return false;
  const mayReadInputs =
    texts.some(({ readsStdin }) => readsStdin) && texts.some(({ mentionsInputs }) => mentionsInputs);
  // The output must have a key for each asset, so the only key with an asset's name is that one.
  const keys = texts.flatMap(({ outputKeys }) => outputKeys);
  const renamed = [...output.keys].filter(([, before]) => !isGone(before));
  const hasOneKeyEach = keys.length === renamed.length && new Set(keys).size === keys.length;
  return texts.some((text) => text.usesAsData) || (mayReadInputs && hasChanges(inputs)) || !hasOneKeyEach;
}
