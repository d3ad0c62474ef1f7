// Usage: temporal-side.cjs PEERS [PORT SIZE]. With the first alone, it bundles the workflow into the working folder.
// Otherwise a worker with 100 slots runs it: a root, SIZE activities and a join. Prints how many ran.
const { symlinkSync, writeFileSync } = require("node:fs");
const { createRequire } = require("node:module");
const { resolve } = require("node:path");

const [peers, port, size] = process.argv.slice(2);
const fromPeers = createRequire(`${peers}/`);
const { bundleWorkflowCode, DefaultLogger, NativeConnection, Runtime, Worker } = fromPeers("@temporalio/worker");
const { Client } = fromPeers("@temporalio/client");

const workflow = `
import { proxyActivities } from "@temporalio/workflow";
const { task } = proxyActivities({ startToCloseTimeout: "1m" });
export async function fan(size) {
  await task();
  await Promise.all(Array.from({ length: size }, () => task()));
  await task();
}`;
const logger = new DefaultLogger("ERROR");

async function bundle() {
  writeFileSync("workflows.js", workflow);
  symlinkSync(`${peers}/node_modules`, "node_modules");
  writeFileSync("bundle.js", (await bundleWorkflowCode({ workflowsPath: resolve("workflows.js"), logger })).code);
}

async function run() {
  Runtime.install({ logger });
  let ran = 0;
  const connection = await NativeConnection.connect({ address: `127.0.0.1:${port}` });
  const worker = await Worker.create({
    connection,
    taskQueue: "bench",
    workflowBundle: { codePath: "bundle.js" },
    activities: { task: async () => void ran++ },
    maxConcurrentActivityTaskExecutions: 100,
  });
  worker.run();
  const options = { taskQueue: "bench", workflowId: "bench", args: [Number(size)], requestEagerStart: true };
  await new Client({ connection }).workflow.execute("fan", options);
  process.stdout.write(`${ran}`, () => process.exit(0));
}

(port ? run : bundle)();
