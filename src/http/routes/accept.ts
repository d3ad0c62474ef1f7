import * as z from "zod";
import { accept, countResults } from "../../control/accept.js";
import { withKeys } from "../../control/keyed.js";
import { findGraph } from "../../control/outline.js";
import { notPublished } from "../../control/published.js";
import { storedToday } from "../../control/today.js";
import { NotFoundError, UsageError } from "../../model/errors.js";
import { limits } from "../../model/limits.js";
import { checkSelection } from "../../model/remake.js";
import { listPartitions, partitionIn, rangeIn } from "../../model/timeline.js";
import { route } from "../route.js";
import * as shapes from "../shapes.js";
import { keys } from "./choices.js";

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
      dry_run: z.boolean().optional().describe("Answer with the effect, and change nothing"),
    }),
    answer: shapes.Acceptance,
  },
  async ({ control, params, body: { partition, from, to, only, keys, dry_run } }) => {
    const [graph, nowMs] = [await findGraph(control, params.graph), control.world.clock.now()];
    checkSelection(graph, { only });
    if ((from === undefined) !== (to === undefined) || (from !== undefined && partition !== undefined))
      throw new UsageError('give either "partition", or both "from" and "to"');
    const times =
      from !== undefined && to !== undefined
        ? listPartitions(graph, rangeIn(graph, { from, to }, nowMs))
        : [partitionIn(graph, partition ?? "latest", nowMs)];
    const { partitions } = await withKeys(control, graph, times, keys);
    const today = await storedToday(control, { graph: graph.name, partition: partitions.at(-1) ?? "none" });
    if (!today) throw new NotFoundError(await notPublished(control, graph.name));
    const { places, hash } = today;
    const rows = await accept(control, {
      definition: { graph: today.graph, hash },
      places,
      partitions,
      only,
      dryRun: dry_run,
    });
    return { ...countResults(rows), nodes: rows.slice(0, limits.pageItems) };
  },
);
