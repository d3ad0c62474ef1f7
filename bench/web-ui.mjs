// Measures how soon the web UI shows large views, how much it then holds, and how smoothly it scrolls.
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { launchChromium } from "../scripts/chromium.mjs";
import { withWebUi } from "../scripts/web-ui.mjs";
import { median, printTable, printTargets } from "./report.mjs";

const script = `import { graph, shell } from "freshet";
const layers = (name, size) => {
  const g = graph({ name });
  for (let i = 0; i < size; i++) {
    const [row, above] = [i % 10, i - (i % 10) - 10];
    g.task("n" + i, { after: i < 10 ? [] : ["n" + (above + row), "n" + (above + ((row * 3 + 1) % 10))] }, () => i);
  }
  return g;
};
const year = graph({ name: "year", partition: "daily", start: "2025-01-01" });
for (let i = 0; i < 100; i++) year.asset("a" + i, { consumes: i > 0 ? ["a" + ((i - 1) >> 1)] : [] }, () => i);
const log = (mb) => shell({ command: "seq -f 'line %013.0f of a long log, with words enough to make it a hundred bytes, its end included ok' " + mb * 10000 + " >&2" });
export default [layers("small", 10), layers("large", 1000), year, graph({ name: "logs" }).task("mb1", log(1)).task("mb100", log(100))];
`;

const lastLine = (mb) =>
  `[...document.querySelectorAll(".lines div div")].at(-1)?.textContent.includes("0${mb * 10_000} ")`;
const hasNodes = `document.querySelector(".node")`;
/** Each view has a title, a path, a condition for being shown, and an element to scroll with its distance per frame. */
const views = [
  ["a run of 10 nodes", "graphs/small/runs/none", hasNodes],
  ["a run of 1,000 nodes", "graphs/large/runs/none", hasNodes, [".canvas", 40, 0]],
  [
    "a grid of 100 by 365",
    "graphs/year?until=2025-12-31",
    `document.querySelector("#cell-1-364") && !document.querySelector(".cell:not([data-look])")`,
    [".grid", -24, 8],
  ],
  ["a log of 1 MB", "graphs/logs/runs/none/nodes/mb1", lastLine(1)],
  ["a log of 100 MB", "graphs/logs/runs/none/nodes/mb100", lastLine(100), [".lines", 0, -200]],
];

/** Scrolls an element, and returns the time of each frame. It runs in the browser. */
async function scroll([selector, left, top]) {
  const frames = [];
  for (let last = await new Promise(requestAnimationFrame); frames.length < 180; ) {
    document.querySelector(selector).scrollBy(left, top);
    const now = await new Promise(requestAnimationFrame);
    frames.push(now - last);
    last = now;
  }
  return frames;
}

/** Measures one view with an empty cache, from the start of the navigation. */
async function visit(browser, { url, signIn }, path, isShown, scrolling) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 } });
  await signIn(page);
  await page.goto(url + path, { waitUntil: "commit" });
  const ms = await page.evaluate(
    `new Promise((done) => { const look = () => requestAnimationFrame((${isShown}) ? () => done(performance.now()) : look); look(); })`,
  );
  const frames = scrolling ? (await page.evaluate(scroll, scrolling)).sort((a, b) => a - b) : [];
  const elements = await page.evaluate("document.querySelectorAll('*').length");
  await page.close();
  return { ms, elements, usual: frames[90], slow: frames[171] };
}

/** Measures the rate of events during a backfill of a year, beside a hundred readers that have stalled. */
async function eventsASecond({ url, headers, freshet, until }) {
  const { hostname, port, host } = new URL(url);
  const sockets = Array.from({ length: 101 }, () => connect(port, hostname).on("error", () => {}));
  for (const socket of sockets)
    socket.write(`GET /api/v1/events HTTP/1.1\r\nHost: ${host}\r\nAuthorization: ${headers.authorization}\r\n\r\n`);
  await Promise.all(sockets.map((socket) => once(socket, "readable")));
  let events = 0;
  sockets[0].on("data", (bytes) => {
    events += String(bytes).split("event: change").length - 1;
  });
  const startedMs = performance.now();
  freshet("backfill year --from 2025-01-01 --to 2025-12-31");
  await until("/backfills", ({ items }) => items[0].state === "complete");
  for (const socket of sockets) socket.destroy();
  return (1000 * events) / (performance.now() - startedMs);
}

export async function measure({ rounds, scratch }) {
  const cwd = mkdtempSync(join(scratch, "page-"));
  const browser = await launchChromium();
  try {
    await withWebUi(cwd, async (site) => {
      writeFileSync(join(cwd, "graphs.ts"), script);
      site.freshet("publish graphs.ts");
      for (const graph of ["small", "large", "logs"]) {
        site.freshet(`start ${graph} none`);
        await site.until(`/graphs/${graph}`, ({ complete }) => complete === 1);
      }
      const rate = await eventsASecond(site);

      const taken = views.map(() => []);
      for (let round = 1; round <= rounds; round++) {
        console.error(`web-ui: round ${round} of ${rounds}`);
        for (const [at, [, path, isShown, scrolling]] of views.entries())
          taken[at].push(await visit(browser, site, path, isShown, scrolling));
      }
      const figure = (at, name) => median(taken[at].map((each) => each[name]));
      const shown = (value) => (Number.isNaN(value) ? "" : value.toFixed(0));
      printTable([
        ["view", "ms until shown", "elements", "ms a frame in a scroll", "95th percentile"],
        ...views.map(([title], at) => [
          title,
          ...["ms", "elements", "usual", "slow"].map((name) => shown(figure(at, name))),
        ]),
      ]);
      printTargets([
        ["first paint of a log of 100 MB, over one of 1 MB", figure(4, "ms") / figure(3, "ms"), { most: 1.2 }],
        ["events a second on a stream, through 36,500 tasks", rate, { most: 10 }],
      ]);
    });
  } finally {
    await browser.close();
    rmSync(cwd, { recursive: true, maxRetries: 5 });
  }
}
