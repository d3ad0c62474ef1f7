import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import type { Context } from "hono";
import * as z from "zod";
import type { EventStreams } from "../events.js";
import { type Env, type Route, route } from "../route.js";

const id = z.string().regex(/^[\w-]{1,64}$/, "this must be an event's id");

export const eventRoute = (streams: EventStreams, identify: (context: Context<Env>) => Promise<unknown>): Route =>
  route(
    {
      id: "events",
      method: "get",
      path: "/events",
      summary: "A stream of changes. The data of each `change` event has the schema Changes",
      query: { after: id.optional().describe("The last event's id, for a client that cannot send Last-Event-ID") },
      response: "text/event-stream",
    },
    async ({ context, query, caller, app }) => {
      const headers = {
        "content-type": "text/event-stream",
        "cache-control": "no-store, no-transform",
        "x-accel-buffering": "no",
      };
      if (context.req.method === "HEAD") return context.body(null, 200, headers);
      const sent = context.req.header("last-event-id");
      const lastId = sent === undefined ? query.after : id.catch("unknown").parse(sent);
      const begin = await streams.open();
      // Write to the socket directly, to detect a reader that has stalled.
      const { outgoing } = context.env;
      const isAllowed = (): Promise<boolean> => identify(context).then(Boolean, () => false);
      if (outgoing.destroyed || outgoing.headersSent) return RESPONSE_ALREADY_SENT;
      begin(outgoing.writeHead(200, headers), lastId, isAllowed);
      const { clock } = app.platform;
      const leftMs = (caller?.endsAtMs ?? 0) - clock.now();
      if (leftMs !== Infinity)
        outgoing.on(
          "close",
          clock.after(leftMs, () => outgoing.destroy()),
        );
      return RESPONSE_ALREADY_SENT;
    },
  );
