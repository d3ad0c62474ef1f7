import * as z from "zod";
import { assetDetail, withStaleness } from "../../control/asset-detail.js";
import { assetStatuses } from "../../control/assets.js";
import { present } from "../../model/errors.js";
import { type Graph, hasLabels, type Node } from "../../model/graph.js";
import { byKey, keyedPage } from "../paging.js";
import { route } from "../route.js";
import * as shapes from "../shapes.js";
import { filterOf, labels } from "./choices.js";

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
      return keyedPage(
        await withStaleness(control, await assetStatuses(control, wanted, limit + 1)),
        limit,
        ({ asset }) => asset,
      );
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
    async ({ control, params, query }) =>
      present((await withStaleness(control, [await assetDetail(control, params.asset, query.limit)]))[0], "the asset"),
  ),
];
