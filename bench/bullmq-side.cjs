// Usage: bullmq-side.cjs PEERS PORT SHAPE SIZE. It prints how many jobs ran.
const { createRequire } = require("node:module");

const [peers, port, shape, size] = process.argv.slice(2);
const { FlowProducer, Worker } = createRequire(`${peers}/`)("bullmq");

async function main() {
  const connection = { host: "127.0.0.1", port: Number(port) };
  const queueName = "bench";
  let ran = 0;
  const worker = new Worker(queueName, async () => void ran++, { connection, concurrency: 100 });
  const producer = new FlowProducer({ connection });
  const job = (name, children) => ({ name, queueName, children });
  const complete = (flow) =>
    new Promise((resolve, reject) => {
      worker.on("completed", ({ name }) => name === flow.name && resolve()).on("failed", (_, error) => reject(error));
      producer.add(flow).catch(reject);
    });

  const names = Array.from({ length: Number(size) }, (_, i) => `t${i}`);
  if (shape === "chain") await complete(names.reduce((earlier, name) => job(name, earlier && [earlier]), undefined));
  else {
    // A flow is a tree, so the root of a fan is a flow of its own.
    await complete(job("root"));
    await complete(
      job(
        "join",
        names.map((name) => job(name)),
      ),
    );
  }
  process.stdout.write(`${ran}`, () => process.exit(0));
}

main();
