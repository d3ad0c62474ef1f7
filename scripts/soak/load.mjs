// A steady load on a daemon's API: backfills, reruns, the web UI's reads, and event streams that come and go.
import { get } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

const backfillEveryMs = 1000;
const readEveryMs = 100;
const streamLastsMs = 3000;
const daysInBackfill = 3;
/** One cycle through the days takes longer than a run is kept, so expired runs are started again. */
const daysInRing = 120;

const day = (number) => new Date(Date.UTC(1980, 0, 1 + number)).toISOString().slice(0, 10);

/** Adds to `work` as it goes, and resolves once `signal` has stopped it. */
export async function applyLoad({ url, headers }, work, signal) {
  const rest = (ms) => sleep(ms, undefined, { signal }).catch(() => {});
  async function call(path, body) {
    const response = await fetch(url + path, {
      headers,
      signal: AbortSignal.timeout(60_000),
      ...(body && { method: "POST", body: JSON.stringify(body) }),
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`${path} answered ${response.status}: ${text}`);
    return text;
  }
  const api = async (path, body) => JSON.parse(await call(`api/v1${path}`, body));
  /** The latest run that a backfill has finished. */
  let shown;

  async function backfill(turn) {
    const graph = turn % 2 === 0 ? "fresh" : "ring";
    const first = ((turn >> 1) * daysInBackfill) % (graph === "ring" ? daysInRing : Infinity);
    const [from, to] = [day(first), day(first + daysInBackfill - 1)];
    if (shown) await api(`/graphs/${shown.graph}/runs/${shown.to}/nodes/flaky/rerun`, {});
    await api(`/graphs/${graph}/backfills`, { from, to, all: true });
    await rest(backfillEveryMs);
    const isUnderWay = async () => (await api("/backfills")).items.some(({ state }) => state === "active");
    while (!signal.aborted && (await isUnderWay())) await rest(readEveryMs);
    shown = { graph, from, to };
  }

  function pages() {
    const lists = ["graphs", "attention", "assets", "backfills", "pools", "workers", "requests", "labels"];
    const graph = `graphs/${shown?.graph}`;
    const run = `${graph}/runs/${shown?.from}`;
    const ofNodes = ["list", "list/logs", "list/logs/text", "members/members", "large/output", "flaky/history"];
    const ofRun = [graph, `${graph}/partitions`, `${graph}/grid?partitions=${shown?.from},${shown?.to}`, run];
    const reads = shown ? [...lists, ...ofRun, ...ofNodes.map((path) => `${run}/nodes/${path}`)] : lists;
    return ["", "healthz", "metrics", ...reads.map((path) => `api/v1/${path}`)];
  }

  async function read(turn) {
    const paths = pages();
    await call(paths[turn % paths.length]);
    work.reads++;
    await rest(readEveryMs);
  }

  /** Opens an event stream, and later drops it without notice, as a closed tab does. */
  async function listen(forMs) {
    const request = get(`${url}api/v1/events`, { agent: false, headers }, (response) => {
      response.on("error", () => {});
      response.on("data", (chunk) => {
        work.events += String(chunk).split("event: change").length - 1;
      });
    }).on("error", () => {});
    await rest(forMs);
    request.destroy();
  }

  const steps = [backfill, read, () => listen(streamLastsMs), () => listen(100 * streamLastsMs)];
  await Promise.all(
    steps.map(async (step) => {
      for (let turn = 0; !signal.aborted; turn++) await step(turn);
    }),
  );
}
