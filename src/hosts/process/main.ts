// The entry point of a function runner: a process that runs the functions of one bundle, many at a time.
import { Socket } from "node:net";
import { type Draft, documentOf, functionsOf } from "../../authoring/draft.js";
import { frameReader } from "../../operators/launcher/protocol.js";
import { framesOf, summaryOf, wholeOf } from "../errors.js";
import { type Load, type Order, ordersDescriptor } from "../protocol.js";
import { InputValue } from "../values.js";
import { Files } from "./files.js";
import { loadBundle, loadFailure } from "./load.js";
import type { Reaches } from "./reaches.js";
import { report, writeLog } from "./reports.js";
import { currentTask, Tasks } from "./tasks.js";

const exit = process.exit.bind(process);
let drafts: readonly Draft[] = [];
let tasks: Tasks | undefined;

function capture(stream: NodeJS.WriteStream): void {
  stream.write = (data: Uint8Array | string, ...rest: unknown[]): boolean => {
    const [encoding] = rest;
    const isEncoded = typeof data === "string" && typeof encoding === "string";
    writeLog(currentTask.getStore() ?? 0, isEncoded ? Buffer.from(data, encoding as BufferEncoding) : data);
    const written = rest.at(-1);
    if (typeof written === "function") process.nextTick(written);
    return true;
  };
}

function failToLoad(thrown: unknown): never {
  report({ type: "failed", failure: loadFailure(thrown) });
  return exit(1);
}

function die(task: number | undefined, why: string): never {
  tasks?.flush(task);
  report({ type: "exiting", task, why });
  return exit(1);
}

async function load(order: Load): Promise<void> {
  try {
    const files = new Files(
      order.path,
      () => currentTask.getStore() ?? 0,
      (task) => Boolean(tasks?.isRunning(task)),
    );
    drafts = await loadBundle(order);
    let reaches: Promise<Reaches> | undefined;
    await files.finishLoading(() => {
      reaches ??= import("./reaches.js").then(({ Reaches }) => new Reaches(order.path, drafts));
      return reaches;
    });
    const inspected = order.inspects ? drafts : [];
    const [documents, functions] = [inspected.map(documentOf), inspected.map(functionsOf)];

    tasks = new Tasks(drafts, order.store, files);
    report({ type: "loaded", documents, functions });
  } catch (thrown) {
    failToLoad(thrown);
  }
}

async function captureValues({ graph, asked }: Extract<Order, { type: "capture" }>): Promise<void> {
  const bodies = asked.map(([node, names]) => [drafts[graph]?.nodes[node]?.body, names] as const);
  // Node may have been built without the inspector.
  const values = await import("./captured.js").then(({ capturedBy }) => capturedBy(bodies)).catch(() => []);
  report({ type: "captured", values });
}

function obey(order: Order): void {
  if (order.type === "load") void load(order);
  else if (order.type === "start") tasks?.start(order.task, order.call);
  else if (order.type === "abort") tasks?.abort(order.task, order.timeout);
  else if (order.type === "abandon") tasks?.abandon(order.task);
  else if (order.type === "forget") tasks?.values.delete(order.value);
  else if (order.type === "capture") void captureValues(order);
  else if (order.type === "locate") {
    const draft = drafts[order.graph];
    report({
      type: "located",
      stacks: order.calls.map((call) => ((call && draft?.[call[0]][call[1]]?.site) ?? draft?.site)?.stack ?? ""),
    });
  }
}

capture(process.stdout);
capture(process.stderr);

process.exit = (status): never => {
  const call = new Error(`it called process.exit(${status ?? ""})`);
  if (!tasks) failToLoad(Object.assign(call, { name: "", stack: framesOf(call).join("\n") }));
  return die(currentTask.getStore() || undefined, summaryOf(Object.assign(call, { name: "" })));
};

process.on("unhandledRejection", (thrown) => {
  if (!tasks) return failToLoad(thrown);
  if (tasks.fail(currentTask.getStore() ?? 0, thrown, "unhandled rejection")) return;
  writeLog(0, `unhandled rejection, after its task had ended or outside any: ${wholeOf(thrown)}`);
});

process.on("uncaughtException", (thrown) => {
  if (!tasks) return failToLoad(thrown);
  // A shared client's callback runs in the context of the task that created the client, so only a lone task is blamed.
  if (tasks.count === 1 && tasks.fail(currentTask.getStore() ?? 0, thrown, "uncaught exception")) return;
  // Exit, because anything that awaited the code that threw may now wait for ever.
  writeLog(0, `uncaught exception: ${wholeOf(thrown)}`);
  die(undefined, `uncaught exception: ${summaryOf(thrown)}`);
});

const worker = new Socket({ fd: ordersDescriptor });
for (const event of ["end", "error"]) worker.on(event, () => exit(0));
worker.on(
  "data",
  frameReader<Order[]>({
    message(_, orders) {
      report({ type: "heard" });
      tasks?.beginBatch();
      orders.forEach(obey);
    },
    data: (value, _, bytes) => tasks?.values.set(value, new InputValue(bytes.toString())),
  }),
);
