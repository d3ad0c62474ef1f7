// Runs one suite with both kinds of task. A project of functions takes the same `sh` nodes, and turns each into a
// function that runs the command as its own child. So function runners undergo whatever the test does to a run.
import { describe } from "vitest";
import { Project } from "./project.js";

const running = `
import { spawn } from "node:child_process";
import { once } from "node:events";
import { graph, PermanentError } from "freshet";

const running = (command) => async ({ inputs, item, attempt, taskId, idempotencyKey, partition, signal }) => {
  const valueOf = (_, path) => JSON.stringify(path.split(".").reduce((value, step) => value[step], { upstream: inputs, item }));
  const task = { ATTEMPT: attempt, TASK_ID: taskId, IDEMPOTENCY_KEY: idempotencyKey, PARTITION: partition.key };
  const env = { ...process.env, ...Object.fromEntries(Object.entries(task).map(([name, value]) => ["FRESHET_" + name, value])) };
  const child = spawn("sh", ["-c", command.replace(/{{ (.*?) }}/g, valueOf)], { env, signal, stdio: ["ignore", "pipe", "ignore"] });
  const [[status], chunks] = await Promise.all([once(child, "exit"), child.stdout.toArray()]);
  if (status !== 0) throw new (status === 75 ? Error : PermanentError)("exit status " + status);
  return JSON.parse(chunks.join("") || "null");
};
`;

class FunctionProject extends Project {
  get file() {
    return "graph.ts";
  }

  graph(nodes) {
    const calls = nodes.map(({ name, params, each, after, pool, retries, retry_delay, trigger_rule }) => {
      const upstream = each && /^{{ upstream\.(\w+) }}$/.exec(each)[1];
      const options = { after, pool, retries, each: upstream, retryDelay: retry_delay, triggerRule: trigger_rule };
      return `.task("${name}", ${JSON.stringify(options)}, running(${JSON.stringify(params.command)}))`;
    });
    this.write(this.file, `${running}\nexport default graph({ name: "g" })${calls.join("\n")};`);
  }
}

/** Registers `suite` twice, and passes it the class of project to use. */
export function forBothKinds(suite) {
  describe("processes", () => suite(Project));
  describe("functions", () => suite(FunctionProject));
}
