// Usage: dbos-side.cjs PEERS PORT SIZE. One workflow: a root, SIZE steps on 100 lanes, and a join. Prints how many ran.
const { createRequire } = require("node:module");

const [peers, port, size] = process.argv.slice(2);
const { DBOS } = createRequire(`${peers}/`)("@dbos-inc/dbos-sdk");

let [ran, next] = [0, 0];
const step = (name) => DBOS.runStep(async () => void ran++, { name });
async function lane() {
  while (next < Number(size)) await step(`t${next++}`);
}
async function fan() {
  await step("root");
  await Promise.all(Array.from({ length: 100 }, lane));
  await step("join");
}
const workflow = DBOS.registerWorkflow(fan, { name: "bench" });

const systemDatabaseUrl = `postgresql://postgres@127.0.0.1:${port}/postgres`;
DBOS.setConfig({ name: "bench", systemDatabaseUrl, enableOTLP: false, runAdminServer: false, logLevel: "error" });
DBOS.launch()
  .then(() => workflow())
  .then(() => process.stdout.write(`${ran}`, () => process.exit(0)));
