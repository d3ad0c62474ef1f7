// The routes that read, search and download logs.
import * as z from "zod";
import {
  loggedAttempts,
  memberMeant,
  openLog,
  pageAfter,
  pageUpTo,
  partsFrom,
  searchLog,
} from "../../control/log-pages.js";
import { UsageError } from "../../model/errors.js";
import { safePartition } from "../../model/ids.js";
import { byPlace, placedPage, whole } from "../paging.js";
import { route } from "../route.js";
import * as shapes from "../shapes.js";
import { findNode, nodePath } from "./nodes.js";

const path = `${nodePath}/logs`;
const member = whole
  .optional()
  .describe("Of a mapped node. By default the first that failed in that rerun, or else the first that it made");
const selection = {
  member,
  rerun: whole.optional(),
  attempt: whole.min(1).optional().describe("By default the latest"),
};

export const logRoutes = [
  route(
    {
      id: "getLog",
      method: "get",
      path,
      summary: "A page of an attempt's log: by default, the last",
      query: { ...selection, after: whole.optional().describe("0 for the first page"), up_to: whole.optional() },
      answer: shapes.LogPage,
    },
    async ({ control, params, query }) => {
      const { after, up_to } = query;
      if (after !== undefined && up_to !== undefined) throw new UsageError("give after or up_to, not both");
      const { name, isOpen, ...log } = await openLog(control, ...(await findNode(control, params)), query);
      const page = await (after === undefined ? pageUpTo(control, name, up_to) : pageAfter(control, name, after));
      return { ...log, ...page, open: isOpen };
    },
  ),
  route(
    {
      id: "searchLog",
      method: "get",
      path: `${path}/search`,
      summary: "The lines that hold a text, whatever its case. A page may be empty and have a next",
      query: { ...selection, q: z.string().trim().min(1).max(200), cursor: byPlace().cursor },
      answer: shapes.LogMatches,
    },
    async ({ control, params, query }) => {
      const { name, isOpen } = await openLog(control, ...(await findNode(control, params)), query);
      const { items, next, resume } = await searchLog(control, name, query.q, query.cursor);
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
      answer: "text/plain",
    },
    async ({ context, control, params, query }) => {
      const [view, node] = await findNode(control, params);
      const parts = partsFrom(control.records.blobs, (await openLog(control, view, node, query)).name, 0);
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
      query: { ...byPlace(), member },
      answer: shapes.Attempts,
    },
    async ({ control, params, query }) => {
      const [view, node] = await findNode(control, params);
      const meant = await memberMeant(control, view, node, { member: query.member });
      const logs = await loggedAttempts(control, view, node, meant);
      return placedPage(logs.reverse(), query);
    },
  ),
];
