import * as z from "zod";
import { assetIdOf, type Graph, hasLabels, type Node } from "../../core/graph/graph.js";
import { assetDetail, graphProducing } from "../../features/assets/asset-detail.js";
import { assetHistory } from "../../features/assets/asset-history.js";
import { assetCatalogue } from "../../features/assets/catalogue.js";
import { HealthReport } from "../../features/health/asset-health.js";
import { presentAssetName } from "../../storage/records/names.js";
import { keyedPage, keyPaging } from "../paging.js";
import { route } from "../route.js";
import { filterOf, keyField, labelFields, searchField } from "./fields.js";

export const assetRoutes = [
  route(
    {
      id: "listAssets",
      method: "get",
      path: "/assets",
      summary: "The assets of all graphs, by name",
      query: {
        ...keyPaging(),
        ...labelFields,
        q: searchField("the asset's name, description or graph"),
      },
      response: "AssetSummaries",
    },
    async ({ app, query: { cursor = "", limit, q, ...labels } }) => {
      const filter = filterOf(labels);
      const wanted = (node: Node, { name }: Graph, asset: string): boolean =>
        asset >= cursor &&
        hasLabels(node, filter) &&
        [asset, node.description, name].some((text) => text?.toLowerCase().includes(q.toLowerCase()));
      const health = await HealthReport.of(app);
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
      query: { limit: keyPaging(120).limit },
      response: "Asset",
    },
    ({ app, params, query }) => assetDetail(app, params.asset, query.limit),
  ),
  route(
    {
      id: "getAssetHistory",
      method: "get",
      path: "/assets/{asset}/history",
      summary: "An asset's duration and the numbers of its output, for each period of a range",
      query: {
        from: z
          .string()
          .trim()
          .min(1)
          .optional()
          .describe("Such as 2026-09-15 or 2026-09. Defaults to 120 periods back"),
        to: z.string().trim().min(1).optional().describe("Defaults to the latest period that has a result"),
        key: keyField.optional().describe("A partition key. By default all keys are summed"),
        field: searchField("the paths of the numbers"),
      },
      response: "AssetHistory",
    },
    async ({ app, params, query }) => {
      const asset = await presentAssetName(app.records, params.asset);
      const graph = graphProducing(await assetCatalogue(app), asset);
      return assetHistory(app, graph, assetIdOf(graph, asset), query);
    },
  ),
];
