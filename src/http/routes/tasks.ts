import * as z from "zod";
import { listTasks } from "../../features/pools/task-list.js";
import { offsetPaging } from "../paging.js";
import { route } from "../route.js";
import * as shapes from "../shapes.js";

export const taskRoutes = [
  route(
    {
      id: "listTasks",
      method: "get",
      path: "/tasks",
      summary: "The tasks that run, and those that wait, with what for",
      query: { ...offsetPaging(), pool: z.string().optional(), state: z.enum(["running", "waiting"]).optional() },
      response: shapes.Tasks,
    },
    async ({ app, query }) => {
      const { items, more } = await listTasks(app, query);
      return { items, next: more > 0 ? String(query.cursor + query.limit) : undefined };
    },
  ),
];
