// One workflow, with an activity for each task. Without arguments, it only bundles the workflow into the working folder.
const { symlinkSync, writeFileSync } = require("node:fs");
const { resolve } = require("node:path");
const { fromPeers, report, shape, size, slots, task } = require("./work.cjs");

const { bundleWorkflowCode, DefaultLogger, NativeConnection, Runtime, Worker } = fromPeers("@temporalio/worker");
const { Client } = fromPeers("@temporalio/client");

const workflows = `
import { proxyActivities } from "@temporalio/workflow";
const { task } = proxyActivities({ startToCloseTimeout: "1m" });
export async function chain(size) {
  for (let i = 0; i < size; i++) await task();
}
export async function fan(size) {
  await task();
  await Promise.all(Array.from({ length: size }, () => task()));
  await task();
}`;
const logger = new DefaultLogger("ERROR");

async function bundle() {
  writeFileSync("workflows.js", workflows);
  symlinkSync(`${process.env.PEERS}/node_modules`, "node_modules");
  writeFileSync("bundle.js", (await bundleWorkflowCode({ workflowsPath: resolve("workflows.js"), logger })).code);
}

async function run() {
  Runtime.install({ logger });
  const connection = await NativeConnection.connect({ address: `127.0.0.1:${process.env.PORT}` });
  const taskQueue = `bench${process.pid}`;
  const worker = await Worker.create({
    connection,
    taskQueue,
    workflowBundle: { codePath: process.env.BUNDLE },
    activities: { task },
    maxConcurrentActivityTaskExecutions: slots,
  });
  worker.run();
  const options = { taskQueue, workflowId: taskQueue, args: [size], requestEagerStart: true };
  await new Client({ connection }).workflow.execute(shape, options);
  report();
}

(shape ? run : bundle)();
