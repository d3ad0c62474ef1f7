import { nodeCountFault } from "../definition/node-count.js";
import type { PartitionKind } from "./context.js";
import { type Draft, draftKey, type NodeDraft, siteOf } from "./draft.js";
import type { Graph, GraphOptions } from "./types.js";

type None = Record<never, never>;
type KeyedBy<Keys> = [Keys] extends [undefined] ? unknown : { readonly by: string };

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
  const draft: Draft = { options, nodes: [], sources: [], alerts: [], site: siteOf(graph) };
  const adding = (kind: NodeDraft["kind"]) =>
    function add(name: unknown, ...rest: unknown[]): unknown {
      const [nodeOptions, body] = rest.length > 1 ? rest : [{}, ...rest];
      const tooMany = nodeCountFault(draft.nodes.length + 1);
      if (tooMany) throw new Error(tooMany);
      draft.nodes.push({ kind, name, options: nodeOptions ?? {}, body, site: siteOf(add) });
      return built;
    };
  function source(name: unknown, sourceOptions: unknown = {}): unknown {
    draft.sources.push({ name, options: sourceOptions, site: siteOf(source) });
    return built;
  }
  function alert(alertOptions: unknown): unknown {
    draft.alerts.push({ options: alertOptions, site: siteOf(alert) });
    return built;
  }
  const built = {
    [draftKey]: draft,
    asset: adding("asset"),
    assets: adding("assets"),
    task: adding("task"),
    check: adding("check"),
    source,
    alert,
  };
  return built as Graph<Kind, None, None, Vars, KeyedBy<Keys>>;
}
