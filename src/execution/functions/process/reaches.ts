// Finds the code that each function of a loaded bundle can reach. A runner needs this only after a file is read.

import { readFileSync } from "node:fs";
import type { BuiltNode } from "../../../core/graph/graph.js";
import { analyseReach, type FunctionReach } from "../../../definition/typescript/reach/reach.js";
import { untraced } from "../../../platform/tracing/node-hooks.js";
import { type GraphDraft, nodeCodeOf } from "../draft.js";
import type { FunctionCall } from "../protocol.js";

export function analyseBundle(bundle: string, drafts: readonly GraphDraft[]) {
  const built = new Map<string, BuiltNode>();
  for (const draft of drafts) {
    const [graph, codes] = [(draft.options as { name?: unknown } | undefined)?.name, nodeCodeOf(draft)];
    for (const { kind, name } of draft.nodes) {
      const { body, schema } = codes.get(name) ?? {};
      const text = body && Function.prototype.toString.call(body);
      built.set(`${graph} ${name}`, { kind, name, text, hasSchema: schema !== undefined });
    }
  }
  const read = (file: string): string => untraced(() => readFileSync(file, "utf8"));
  const reachOf = analyseReach({ code: read(bundle), sourceMap: read(`${bundle}.map`) }, [...built.values()]);
  return ({ graph, node }: FunctionCall): FunctionReach | undefined => {
    const found = built.get(`${graph} ${node}`);
    return found && reachOf(found);
  };
}
