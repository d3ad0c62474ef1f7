// The routes that list and describe assets.
import * as z from "zod";
import { assetDetail, graphMaking } from "../../control/asset-detail.js";
import { assetHistory } from "../../control/asset-history.js";
import { assetCatalogue } from "../../control/assets.js";
import { Health } from "../../control/health.js";
import { type Graph, hasLabels, type Node } from "../../model/graph.js";
import { byKey, keyedPage } from "../paging.js";
import { route } from "../route.js";
import * as shapes from "../shapes.js";
import { filterOf, key, labels } from "./choices.js";

export const assetRoutes = [
  route(
    {
      id: "listAssets",
      method: "get",
      path: "/assets",
      summary: "The assets of all graphs, by name",
      query: {
        ...byKey(),
        ...labels,
        q: z.string().trim().default("").describe("Part of its name, description or graph"),
      },
      answer: shapes.AssetSummaries,
    },
    async ({ control, query: { cursor = "", limit, q, ...asked } }) => {
      const filter = filterOf(asked);
      const wanted = (node: Node, { name }: Graph, asset: string): boolean =>
        asset >= cursor &&
        hasLabels(node, filter) &&
        [asset, node.description, name].some((text) => text?.toLowerCase().includes(q.toLowerCase()));
      const health = await Health.of(control);
      const { items, next } = keyedPage(health.assets(wanted), limit, (asset) => asset);
      return { items: await health.judge(items), next };
    },
  ),
  route(
    {
      id: "getAsset",
      method: "get",
      path: "/assets/{asset}",
      summary: "An asset, with its lineage and its last partitions",
      query: { limit: byKey(120).limit },
      answer: shapes.Asset,
    },
    ({ control, params, query }) => assetDetail(control, params.asset, query.limit),
  ),
  route(
    {
      id: "getAssetHistory",
      method: "get",
      path: "/assets/{asset}/history",
      summary: "An asset's duration and the numbers of its output, for each time of a range",
      query: {
        from: z.string().trim().min(1).optional().describe("As in 2026-09-15 or 2026-09. Without it, up to 120 times"),
        to: z.string().trim().min(1).optional().describe("By default the latest time that has a record"),
        key: key.optional().describe("Without it, the keys of each time are summed"),
        field: z.string().trim().default("").describe("Part of the paths of the numbers to give"),
      },
      answer: shapes.AssetHistory,
    },
    async ({ control, params: { asset }, query }) =>
      assetHistory(control, graphMaking(await assetCatalogue(control), asset), asset, query),
  ),
];
