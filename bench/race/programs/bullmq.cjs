// A job for each task, with the worker and the producer in one process.
const { fromPeers, report, shape, size, slots, task } = require("./work.cjs");

const { FlowProducer, Worker } = fromPeers("bullmq");

async function main() {
  const connection = { host: "127.0.0.1", port: Number(process.env.PORT) };
  const queueName = `bench${process.pid}`;
  const worker = new Worker(queueName, task, { connection, concurrency: slots });
  const producer = new FlowProducer({ connection });
  const job = (name, children) => ({ name, queueName, children });
  const complete = (flow) =>
    new Promise((resolve, reject) => {
      worker.on("completed", ({ name }) => name === flow.name && resolve()).on("failed", (_, error) => reject(error));
      producer.add(flow).catch(reject);
    });

  const names = Array.from({ length: size }, (_, i) => `t${i}`);
  if (shape === "chain") return complete(names.reduce((earlier, name) => job(name, earlier && [earlier]), undefined));
  // A flow is a tree, so the root of a fan is a flow of its own.
  await complete(job("root"));
  const parallel = names.map((name) => job(name));
  await complete(job("join", parallel));
}

main().then(report);
