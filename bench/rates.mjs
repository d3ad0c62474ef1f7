// Measures a pool's rate over a fleet, as the server that gets the requests sees it.
import { fileURLToPath } from "node:url";
import { freePorts } from "../scripts/ports.mjs";
import { withFleet } from "./fleet.mjs";
import { printTargets } from "./report.mjs";
import { serve } from "./serve.mjs";

const [rate, workers, requests] = [100, 4, 1600];
const graph = { pools: { api: { rate: `${rate}/s`, limit: 32 } } };

const each = (count, body) => `g.task("items", () => Array(${count}).fill(0))
  .task("each", { each: "items", pool: "api" }, async ({ throttle }) => { ${body} });`;
const throttled = (get) => each(32, `for (let i = 0; i < ${requests / 32}; i++) { await throttle("api"); ${get} }`);

const cases = [
  ["starts of tasks", (get) => each(requests, get), 0],
  ["calls of throttle", throttled, 0],
  ["calls of throttle, with answers that take 200 ms", throttled, 200],
];

/** Returns the times at which the server got the requests. No process is warm at the first. */
async function arrivals(scratch, nodesFor, answerMs) {
  const [port] = await freePorts(1);
  const server = serve(process.execPath, [fileURLToPath(new URL("rate-server.mjs", import.meta.url)), String(port)]);
  const url = `http://127.0.0.1:${port}`;
  const nodes = nodesFor(`await (await fetch("${url}/wait/${answerMs}")).text();`);
  try {
    await server.says("listening");
    return await withFleet({ scratch, graph, nodes, syncs: true }, async (fleet) => {
      const daemon = fleet.start("daemon --no-worker");
      await Promise.all(Array.from({ length: workers }, () => fleet.start("worker").says('"working"')));
      fleet.freshet("start g none");
      await daemon.says("run_settled");
      const times = await (await fetch(`${url}/times`)).json();
      if (times.length !== requests) throw new Error(`the server got ${times.length} requests`);
      return times;
    });
  } finally {
    await server.stop();
  }
}

/** Returns the most requests in any second, wherever it begins. */
const busiestSecond = (times) =>
  Math.max(...times.map((from, at) => times.slice(at).filter((time) => time - from < 1000).length));

/** Leaves out the first second's requests, which wait for nothing and would flatter the figure. */
const steadyRate = (times) => (1000 * (times.length - rate)) / (times.at(-1) - times[rate - 1]);

export async function measure({ rounds, scratch, only }) {
  const targets = [];
  for (const [title, nodesFor, answerMs] of cases.filter(([title]) => only.test(title))) {
    const taken = [];
    for (let round = 1; round <= rounds; round++) {
      console.error(`rates: ${title}, round ${round} of ${rounds}`);
      taken.push(await arrivals(scratch, nodesFor, answerMs));
    }
    targets.push(
      [`${title}: the most in any second`, Math.max(...taken.map(busiestSecond)), { most: rate }],
      [`${title}: a second, in the slowest round`, Math.min(...taken.map(steadyRate)), { least: 0.9 * rate }],
    );
  }
  printTargets(targets);
}
