// The entry point of a function runner: a process that runs the functions of one bundle, many at a time.
import { Socket } from "node:net";
import { frameReader } from "../../launcher/protocol.js";
import { draftToJson, functionTextsOf, type GraphDraft } from "../draft.js";
import { errorDetails, errorSummary, framesOf } from "../errors.js";
import { commandsDescriptor, type LoadCommand, type RunnerCommand } from "../protocol.js";
import { InputValue } from "../values.js";
import { FileTracer } from "./file-tracer.js";
import { loadBundle, loadFailure } from "./load.js";
import { acknowledge, currentTask, report, writeLog } from "./reports.js";
import { RunnerTasks } from "./tasks.js";

const exit = process.exit.bind(process);
let drafts: readonly GraphDraft[] = [];
let tasks: RunnerTasks | undefined;

function redirectToLog(stream: NodeJS.WriteStream): void {
  stream.write = (data: Uint8Array | string, ...rest: unknown[]): boolean => {
    const [encoding] = rest;
    const isEncoded = typeof data === "string" && typeof encoding === "string";
    writeLog(currentTask(), isEncoded ? Buffer.from(data, encoding as BufferEncoding) : data);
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

async function load(command: LoadCommand): Promise<void> {
  try {
    const files = new FileTracer(command.path, (task) => Boolean(tasks?.isRunning(task)));
    drafts = await loadBundle(command);
    await files.finishLoading(drafts);
    const inspected = command.inspects ? drafts : [];
    const [documents, functions] = [inspected.map(draftToJson), inspected.map(functionTextsOf)];

    tasks = new RunnerTasks(drafts, command.store, files);
    report({ type: "loaded", documents, functions });
  } catch (thrown) {
    failToLoad(thrown);
  }
}

async function captureValues({ graph, wanted }: Extract<RunnerCommand, { type: "capture" }>): Promise<void> {
  const bodies = wanted.map(([node, names]) => [drafts[graph]?.nodes[node]?.body, names] as const);
  // Node may have been built without the inspector.
  const values = await import("./closures.js").then(({ capturedBy }) => capturedBy(bodies)).catch(() => []);
  report({ type: "answer", values });
}

function handle(command: RunnerCommand): void {
  if (command.type === "load") void load(command);
  else if (command.type === "start") tasks?.start(command.task, command.call);
  else if (command.type === "abort") tasks?.abort(command.task, command.timeout);
  else if (command.type === "abandon") tasks?.abandon(command.task);
  else if (command.type === "turn") tasks?.giveTurn(command.task, command.call, command.error);
  else if (command.type === "forget") tasks?.values.delete(command.value);
  else if (command.type === "capture") void captureValues(command);
  else if (command.type === "locate") {
    const draft = drafts[command.graph];
    const values = command.calls.map((call) => ((call && draft?.[call[0]][call[1]]?.site) ?? draft?.site)?.stack ?? "");
    report({ type: "answer", values });
  }
}

redirectToLog(process.stdout);
redirectToLog(process.stderr);

process.exit = (status): never => {
  const call = new Error(`it called process.exit(${status ?? ""})`);
  if (!tasks) failToLoad(Object.assign(call, { name: "", stack: framesOf(call).join("\n") }));
  return die(currentTask() || undefined, errorSummary(Object.assign(call, { name: "" })));
};

process.on("unhandledRejection", (thrown) => {
  if (!tasks) return failToLoad(thrown);
  if (tasks.fail(currentTask(), thrown, "unhandled rejection")) return;
  writeLog(0, `unhandled rejection, after its task had ended or outside any: ${errorDetails(thrown)}`);
});

process.on("uncaughtException", (thrown) => {
  if (!tasks) return failToLoad(thrown);
  // A shared client's callback runs in the context of the task that created the client, so only a lone task is blamed.
  if (tasks.count === 1 && tasks.fail(currentTask(), thrown, "uncaught exception")) return;
  // Exit, because anything that awaited the code that threw may now wait for ever.
  writeLog(0, `uncaught exception: ${errorDetails(thrown)}`);
  die(undefined, `uncaught exception: ${errorSummary(thrown)}`);
});

const worker = new Socket({ fd: commandsDescriptor });
for (const event of ["end", "error"]) worker.on(event, () => exit(0));
worker.on(
  "data",
  frameReader<RunnerCommand[]>({
    message(_, commands) {
      acknowledge();
      tasks?.beginBatch();
      commands.forEach(handle);
    },
    data: (value, _, bytes) => tasks?.values.set(value, new InputValue(bytes.toString())),
  }),
);
