// The engine's side of `freshet.testing.run_graph`. The test's process stands in for a runner, on stdin and stdout.
import { cp } from "node:fs/promises";
import type { Readable, Writable } from "node:stream";
import { type Graph, isPythonNode, nodeNamed } from "../core/graph/graph.js";
import { callsFunction } from "../core/graph/operators.js";
import type { Vars } from "../core/graph/vars.js";
import type { Attempt, AttemptResult, Execute } from "../core/runs/task.js";
import { mayHoldTables, type StagedTable } from "../core/tables/description.js";
import {
  type Parameter,
  type PythonDocument,
  unboundParameters,
  withParameterEdges,
} from "../definition/python/parameters.js";
import { frameReader, messageFrame } from "../execution/launcher/protocol.js";
import { transient } from "../execution/output.js";
import { answerThrottle, callOf, inputsOf, resultOf } from "../execution/python/calls.js";
import { withDbtNodes } from "../execution/python/dbt.js";
import type { PythonReport } from "../execution/python/protocol.js";
import { StateCalls } from "../execution/python/state-calls.js";
import type { Bucket } from "../storage/contract/records.js";
import { Budget } from "../util/async/budget.js";
import { UserError } from "../util/errors.js";
import { jsonObject } from "../util/json/text.js";
import type { Runtime } from "./runtime.js";
import { runInMemory } from "./test-run.js";

/** The first message of the test's process. */
interface Request {
  readonly document: PythonDocument;
  readonly folder: string;
  readonly partition: string | null;
  readonly partitionItem: string | null;
  readonly vars: Vars | null;
  readonly stubs: Readonly<Record<string, Stub>>;
  /** The test's own folder, which gets the files of the tables among the outputs. */
  readonly tablesFolder: string;
}

/** A stub's JSON and its tables, or the parameters of its function. */
interface Stub {
  readonly output?: string;
  readonly tables?: readonly StagedTable[];
  readonly parameters?: readonly Parameter[];
}

function refuse(message: string): never {
  throw new UserError(message);
}

class PythonTest {
  receive: (message: unknown) => void = () => {};
  private readonly oneAtATime = new Budget(1);

  constructor(readonly send: (message: object) => void) {}

  async run({ document, folder, partition, partitionItem, vars, stubs, tablesFolder }: Request): Promise<string> {
    const print = (text: string): void => void process.stderr.write(text);
    const hasDbt = document.nodes.some(({ kind }) => kind === "dbt");
    const byName = new Map(Object.entries(stubs));
    const { outputs, ...rest } = await runInMemory({
      document: withParameterEdges(hasDbt ? withDbtNodes(document, folder, print, refuse).document : document),
      folder,
      partition: partition ?? undefined,
      partitionItem: partitionItem ?? undefined,
      vars: vars ?? undefined,
      stubs: new Map(Array.from(byName, ([name, { output }]) => [name, output === undefined ? "function" : "output"])),
      executor: (runtime, state, graph) => this.executor(runtime, state, graph, byName),
      async readOutputs(outputs, tables) {
        if (outputs.some(([, output]) => mayHoldTables(output))) await cp(tables, tablesFolder, { recursive: true });
      },
    });
    return `${JSON.stringify(rest).slice(0, -1)},"outputs":${jsonObject(new Map(outputs))}}`;
  }

  private executor(runtime: Runtime, state: Bucket, graph: Graph, stubs: Map<string, Stub>): Execute {
    for (const [name, { parameters = [] }] of stubs)
      for (const { message } of unboundParameters(nodeNamed(graph, name), parameters, []))
        refuse(`the stub of ${message}`);
    const call = (attempt: Attempt, output?: string) =>
      this.oneAtATime.spend(1, () => this.call(attempt, graph, state, output));
    return async (attempt) => {
      const { output, tables } = stubs.get(attempt.node) ?? {};
      if (output !== undefined) return resultOf({ kind: "succeeded", output, tables, usedVars: [] });
      if (callsFunction(attempt.params)) return call(attempt);
      const result = await runtime.execute(attempt);
      const hasSchema = isPythonNode(graph, nodeNamed(graph, attempt.node));
      return hasSchema && result.kind === "succeeded" && result.skips === undefined
        ? call(attempt, result.output)
        : result;
    };
  }

  private async call(attempt: Attempt, graph: Graph, bucket: Bucket, output?: string): Promise<AttemptResult> {
    const state = new StateCalls(async () => bucket, graph.id);
    const startedAtMs = performance.now();
    const call = callOf(attempt, { graph: graph.name }, output);
    this.send({ type: "start", call: { ...call, ...inputsOf(attempt) } });
    const result = await new Promise<AttemptResult>((resolve) => {
      this.receive = async (message) => {
        const report = message as PythonReport;
        if (report.type === "ended") resolve(resultOf(report.result));
        else if (report.type === "throttle")
          this.send({ type: "answer", id: report.id, ...(await answerThrottle(attempt, report.id, report.pool)) });
        else if (report.type === "state")
          this.send({ type: "answer", id: report.id, ...(await state.answer(report.request)) });
      };
    });
    await state.end();
    // The function runs in the test's own thread, where nothing can stop it.
    const timeout = "isolate" in attempt.params ? attempt.params.timeout : undefined;
    return timeout && performance.now() - startedAtMs > timeout.ms
      ? transient(`timed out after ${timeout.text}`)
      : result;
  }
}

/** Runs one graph for a test. Resolves early if the test's process closes `input`, as it does after Ctrl-C. */
export function servePythonTest(input: Readable, output: Writable): Promise<void> {
  const test = new PythonTest((message) => output.write(messageFrame<object>(0, message)));
  return new Promise((resolve, reject) => {
    test.receive = (request) =>
      void test.run(request as Request).then(
        (result) => test.send({ type: "finished", result }),
        (error) => (error instanceof UserError ? test.send({ type: "refused", error: error.message }) : reject(error)),
      );
    input.on("data", frameReader<unknown>({ message: (_, message) => test.receive(message) })).on("end", resolve);
  });
}
