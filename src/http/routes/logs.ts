import * as z from "zod";
import { safePartition } from "../../core/runs/ids.js";
import { pageAfter, pageUpTo, partsFrom, searchLog } from "../../features/logs/reader.js";
import { loggedAttempts, openLog, selectMember } from "../../features/logs/selection.js";
import { UsageError } from "../../util/errors.js";
import { offsetPage, offsetPaging, wholeNumberField } from "../paging.js";
import { route } from "../route.js";
import { findNode, nodePath } from "./nodes.js";

const path = `${nodePath}/logs`;
const member = wholeNumberField
  .optional()
  .describe("For a mapped node. Defaults to the first member that failed in the rerun, or else the first that ran");
const selection = {
  member,
  rerun: wholeNumberField.optional(),
  attempt: wholeNumberField.min(1).optional().describe("Defaults to the latest"),
};

export const logRoutes = [
  route(
    {
      id: "getLog",
      method: "get",
      path,
      summary: "A page of an attempt's log, by default the last page",
      query: {
        ...selection,
        after: wholeNumberField.optional().describe("0 for the first page"),
        up_to: wholeNumberField.optional(),
      },
      response: "LogPage",
    },
    async ({ app, params, query }) => {
      const { after, up_to } = query;
      if (after !== undefined && up_to !== undefined) throw new UsageError("give after or up_to, not both");
      const { name, isOpen, ...log } = await openLog(app, ...(await findNode(app, params)), query);
      const page = await (after === undefined ? pageUpTo(app, name, up_to) : pageAfter(app, name, after));
      return { ...log, ...page, open: isOpen };
    },
  ),
  route(
    {
      id: "searchLog",
      method: "get",
      path: `${path}/search`,
      summary: "Search a log, ignoring case. An empty page may still have a `next`",
      query: { ...selection, q: z.string().trim().min(1).max(200), cursor: offsetPaging().cursor },
      response: "LogMatches",
    },
    async ({ app, params, query }) => {
      const { name, isOpen } = await openLog(app, ...(await findNode(app, params)), query);
      const { items, next, resume } = await searchLog(app, name, query.q, query.cursor);
      return { items, next: next?.toString(), resume: isOpen ? String(resume) : undefined };
    },
  ),
  route(
    {
      id: "downloadLog",
      method: "get",
      path: `${path}/text`,
      summary: "An attempt's whole log",
      query: selection,
      response: "text/plain",
    },
    async ({ context, app, params, query }) => {
      const [view, node] = await findNode(app, params);
      const parts = partsFrom(app.records.logs, (await openLog(app, view, node, query)).name, 0);
      const stream = new ReadableStream<Uint8Array>({
        async pull(controller) {
          const { done, value } = await parts.next();
          if (done) controller.close();
          else controller.enqueue(value.bytes);
        },
      });
      return context.body(stream, 200, {
        "content-type": "text/plain; charset=utf-8",
        "content-disposition": `attachment; filename="${view.ref.graph}-${safePartition(view.ref.partition)}-${node.name}.log"`,
      });
    },
  ),
  route(
    {
      id: "listLogs",
      method: "get",
      path: `${path}/attempts`,
      summary: "The attempts that wrote a log, latest first",
      query: { ...offsetPaging(), member },
      response: "Attempts",
    },
    async ({ app, params, query }) => {
      const [view, node] = await findNode(app, params);
      const member = await selectMember(app, view, node, { member: query.member });
      const logs = await loggedAttempts(app, view, node, member);
      return offsetPage(logs.reverse(), query);
    },
  ),
];
