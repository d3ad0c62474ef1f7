import { nodeCountError } from "../../definition/validate/node-count.js";
import type { PartitionKind } from "../../execution/functions/context.js";
import {
  builderEvents,
  captureStack,
  draftKey,
  type GraphDraft,
  type NodeDraft,
} from "../../execution/functions/draft.js";
import { sql } from "./operators.js";
import type { Graph, GraphOptions } from "./types.js";

type None = Record<never, never>;
type KeyedBy<Keys> = [Keys] extends [undefined]
  ? unknown
  : {
      /** The run's partition key. */
      readonly by: string;
      /** The object that `keysFrom` listed for the key, or else the key itself. It is frozen. */
      readonly item: unknown;
    };

/**
 * Creates a graph. Make it the file's default export, alone or in an array of graphs.
 *
 * ```ts
 * export default graph({ name: "sales", partition: "daily" })
 *   .asset("orders", ({ partition }) => fetchOrders(partition.start, partition.end))
 *   .asset("total", { consumes: ["orders"] }, ({ inputs }) => inputs.orders.length);
 * ```
 */
export function graph<
  Kind extends PartitionKind = "none",
  Vars extends object = None,
  Keys extends readonly string[] | string | undefined = undefined,
>(options: GraphOptions<Kind, Vars, Keys>): Graph<Kind, None, None, Vars, KeyedBy<Keys>> {
  const draft: GraphDraft = { options, nodes: [], sources: [], alerts: [], sqlFiles: [], site: captureStack(graph) };
  const nodeMethod = (kind: NodeDraft["kind"], bodyOf = (given: unknown): unknown => given) =>
    function add(name: unknown, ...rest: unknown[]): unknown {
      const [nodeOptions, body] = rest.length > 1 ? rest : [{}, ...rest];
      const tooMany = nodeCountError(draft.nodes.length + 1);
      if (tooMany) throw new Error(tooMany);
      draft.nodes.push({ kind, name, options: nodeOptions ?? {}, body: bodyOf(body), site: captureStack(add) });
      builderEvents.onNode?.();
      return builder;
    };
  function source(name: unknown, sourceOptions: unknown = {}): unknown {
    draft.sources.push({ name, options: sourceOptions, site: captureStack(source) });
    return builder;
  }
  function alert(alertOptions: unknown): unknown {
    draft.alerts.push({ options: alertOptions, site: captureStack(alert) });
    return builder;
  }
  function sqlFiles(pattern: unknown, nodeOptions: unknown = {}): unknown {
    draft.sqlFiles.push({ pattern, options: nodeOptions });
    return builder;
  }
  const builder = {
    [draftKey]: draft,
    asset: nodeMethod("asset"),
    assets: nodeMethod("assets"),
    task: nodeMethod("task"),
    check: nodeMethod("check"),
    sql: nodeMethod("asset", (query) => sql(query as string)),
    sqlFiles,
    source,
    alert,
  };
  return builder as Graph<Kind, None, None, Vars, KeyedBy<Keys>>;
}
