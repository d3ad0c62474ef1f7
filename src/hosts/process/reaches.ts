// Finds the code that each function of a loaded bundle can reach. A runner needs this only after a file is read.
import { readFileSync } from "node:fs";
import { codeOf, type Draft } from "../../authoring/draft.js";
import type { BuiltNode } from "../../definition/reach/calls.js";
import { analyseReach, type Reach } from "../../definition/reach/reach.js";
import { untraced } from "../../system/tracing/node-hooks.js";
import type { Call } from "../protocol.js";

export class Reaches {
  private readonly built = new Map<string, BuiltNode>();
  private readonly reachOf: (node: BuiltNode) => Reach;

  constructor(bundle: string, drafts: readonly Draft[]) {
    for (const draft of drafts) {
      const [graph, codes] = [(draft.options as { name?: unknown } | undefined)?.name, codeOf(draft)];
      for (const { kind, name } of draft.nodes) {
        const { body, schema } = codes.get(name) ?? {};
        const text = body && Function.prototype.toString.call(body);
        this.built.set(`${graph} ${name}`, { kind, name, text, hasSchema: schema !== undefined });
      }
    }
    const [code = "", sourceMap = ""] = untraced(() =>
      [bundle, `${bundle}.map`].map((file) => readFileSync(file, "utf8")),
    );
    this.reachOf = analyseReach({ code, sourceMap }, [...this.built.values()]);
  }

  of({ graph, node }: Call): Reach | undefined {
    const built = this.built.get(`${graph} ${node}`);
    return built && this.reachOf(built);
  }
}
