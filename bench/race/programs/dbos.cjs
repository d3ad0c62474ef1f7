// One workflow, with a step for each task.
const { fromPeers, report, shape, size, slots, task } = require("./work.cjs");

const { DBOS } = fromPeers("@dbos-inc/dbos-sdk");

let next = 0;
const step = (name) => DBOS.runStep(task, { name });
async function lane() {
  while (next < size) await step(`t${next++}`);
}
async function fan() {
  await step("root");
  await Promise.all(Array.from({ length: slots }, lane));
  await step("join");
}
const workflow = DBOS.registerWorkflow(shape === "chain" ? lane : fan, { name: "bench" });

const systemDatabaseUrl = `postgresql://postgres@127.0.0.1:${process.env.PORT}/postgres`;
DBOS.setConfig({ name: "bench", systemDatabaseUrl, enableOTLP: false, runAdminServer: false, logLevel: "error" });
DBOS.launch()
  .then(() => workflow())
  .then(report);
