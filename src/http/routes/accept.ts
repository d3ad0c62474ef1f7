// The route that accepts stale results.
import * as z from "zod";
import { accept, acceptEffect, countResults } from "../../control/accept.js";
import { withKeys } from "../../control/keyed.js";
import { findGraph } from "../../control/outline.js";
import { notPublished } from "../../control/published.js";
import { storedToday } from "../../control/today.js";
import { NotFoundError } from "../../model/errors.js";
import { limits } from "../../model/limits.js";
import { checkSelection } from "../../model/remake.js";
import { chosenPartitions } from "../../model/timeline.js";
import { route } from "../route.js";
import * as shapes from "../shapes.js";
import { keys, previewing } from "./choices.js";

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
      keys,
      ...previewing,
    }),
    answer: shapes.Acceptance,
  },
  async ({ control, params, body: { only, keys, dry_run, preview, ...times } }) => {
    const graph = await findGraph(control, params.graph);
    checkSelection(graph, { only });
    const { partitions } = await withKeys(
      control,
      graph,
      chosenPartitions(graph, times, control.world.clock.now()),
      keys,
    );
    const today = await storedToday(control, { graph: graph.name, partition: partitions.at(-1) ?? "none" });
    if (!today) throw new NotFoundError(await notPublished(control, graph.name));
    const request = { definition: today, places: today.places, partitions, only, preview };
    const { rows, ...named } = dry_run
      ? await acceptEffect(control, request)
      : { rows: await accept(control, request) };
    return { ...countResults(rows), nodes: rows.slice(0, limits.pageItems), ...named };
  },
);
