// The route that accepts stale results.
import * as z from "zod";
import { limits } from "../../core/limits.js";
import { checkSelection } from "../../core/runs/selection.js";
import { chosenPartitions } from "../../core/schedules/timeline.js";
import { findGraph } from "../../features/graphs/outline.js";
import { expandKeys } from "../../features/partition-keys/expand.js";
import { notPublishedMessage } from "../../features/publishing/published.js";
import { accept, acceptEffect, countResults } from "../../features/staleness/accept.js";
import { currentStored } from "../../features/staleness/current-definition.js";
import { NotFoundError } from "../../util/errors.js";
import { route } from "../route.js";
import * as shapes from "../shapes.js";
import { keysField, previewFields } from "./fields.js";

export const acceptRoute = route(
  {
    id: "accept",
    method: "post",
    path: "/graphs/{graph}/accept",
    summary: "Declare that stale results are still right under today's code",
    body: z.strictObject({
      partition: z.string().optional().describe("By default the latest that has ended"),
      from: z.string().optional().describe("With `to`, a range in place of one partition"),
      to: z.string().optional(),
      only: z.array(z.string()).min(1).optional().describe("These nodes, and what they need"),
      keys: keysField,
      ...previewFields,
    }),
    response: shapes.Acceptance,
  },
  async ({ app, params, body: { only, keys, dry_run, preview, ...times } }) => {
    const graph = await findGraph(app, params.graph);
    checkSelection(graph, { only });
    const { partitions } = await expandKeys(app, graph, chosenPartitions(graph, times, app.platform.clock.now()), keys);
    const today = await currentStored(app, { graph: graph.name, partition: partitions.at(-1) ?? "none" });
    if (!today) throw new NotFoundError(await notPublishedMessage(app, graph.name));
    const request = { definition: today, dirs: today.dirs, partitions, only, preview };
    const { rows, ...named } = dry_run ? await acceptEffect(app, request) : { rows: await accept(app, request) };
    return { ...countResults(rows), nodes: rows.slice(0, limits.pageItems), ...named };
  },
);
