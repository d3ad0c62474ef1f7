// Finds the code that each function of a loaded bundle can reach. A runner needs this only after a file is read.
import { readFileSync } from "node:fs";
import type { BuiltNode } from "../../../definition/typescript/reach/calls.js";
import { analyseReach, type FunctionReach } from "../../../definition/typescript/reach/reach.js";
import { untraced } from "../../../platform/tracing/node-hooks.js";
import { type GraphDraft, nodeCodeOf } from "../draft.js";
import type { FunctionCall } from "../protocol.js";

export class Reaches {
  private readonly built = new Map<string, BuiltNode>();
  private readonly reachOf: (node: BuiltNode) => FunctionReach;

  constructor(bundle: string, drafts: readonly GraphDraft[]) {
    for (const draft of drafts) {
      const [graph, codes] = [(draft.options as { name?: unknown } | undefined)?.name, nodeCodeOf(draft)];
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

  of({ graph, node }: FunctionCall): FunctionReach | undefined {
    const built = this.built.get(`${graph} ${node}`);
    return built && this.reachOf(built);
  }
}
