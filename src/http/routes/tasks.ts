import * as z from "zod";
import { listTasks } from "../../control/task-list.js";
import { byPlace } from "../paging.js";
import { route } from "../route.js";
import * as shapes from "../shapes.js";

export const taskRoutes = [
  route(
    {
      id: "listTasks",
      method: "get",
      path: "/tasks",
      summary: "The tasks that run, and those that wait, with what for",
      query: { ...byPlace(), pool: z.string().optional(), state: z.enum(["running", "waiting"]).optional() },
      answer: shapes.Tasks,
    },
    async ({ control, query }) => {
      const { items, more } = await listTasks(control, query);
      return { items, next: more > 0 ? String(query.cursor + query.limit) : undefined };
    },
  ),
];
