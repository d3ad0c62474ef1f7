// Starts the processes in which DuckDB runs, one for each working folder, and sends them requests.
import type { ChildProcess } from "node:child_process";
import type { Environment } from "../../core/platform.js";
import type { QueryFacts } from "../../core/sql/query.js";
import type { LocalTable } from "../../core/tables/description.js";
import type { FoundText, Sealed, SealRequest, SplitRequest, TableWorker } from "../../core/tables/ports.js";
import { timings } from "../../platform/timings.js";
import type { StopSignal } from "../../util/async/stop-controller.js";
import { TaskError } from "../../util/errors.js";
import type { Operations, SqlFailure, SqlRequest, SqlResponse } from "./protocol.js";
import { spawnSql } from "./spawn.js";

export type Answer<Value> = { readonly value: Value } | { readonly failure: SqlFailure };

const idleMs = 60_000;

class SqlProcess {
  readonly closed: Promise<void>;
  isOver = false;
  private readonly child: ChildProcess;
  private readonly waiting = new Map<number, (answer: Answer<unknown>) => void>();
  private readonly idleTimer = setTimeout(() => this.waiting.size === 0 && this.kill(), idleMs).unref();
  private requests = 0;
  private stderr = "";

  constructor(cwd: string, env: Environment) {
    this.child = spawnSql(cwd, env);
    this.child.stderr?.on("data", (bytes) => {
      this.stderr = (this.stderr + bytes).slice(-4096);
    });
    this.child.on("message", ({ id, ...answer }: SqlResponse) => this.waiting.get(id)?.(answer));
    this.closed = new Promise<string>((resolve) => {
      this.child.on("error", (error) => resolve(`it could not be started in ${cwd} (${error.message})`));
      this.child.on("close", (status, signal) => resolve(this.describeExit(status, signal)));
    }).then((how) => {
      this.isOver = true;
      clearTimeout(this.idleTimer);
      for (const answer of this.waiting.values())
        answer({ failure: { message: `DuckDB's process ended: ${how}`, type: "Process" } });
    });
  }

  request(operation: keyof Operations, argument: unknown, signal?: StopSignal): Promise<Answer<unknown>> {
    const id = ++this.requests;
    let timer: NodeJS.Timeout | undefined;
    const stop = (): void => {
      this.send({ id, operation: "stop" });
      timer = setTimeout(() => this.kill(), timings.killGraceMs);
    };
    return new Promise((resolve) => {
      this.waiting.set(id, (answer) => {
        this.waiting.delete(id);
        clearTimeout(timer);
        signal?.removeEventListener("abort", stop);
        if (!this.isOver) this.idleTimer.refresh();
        resolve(answer);
      });
      this.send({ id, operation, argument });
      if (signal?.aborted) stop();
      else signal?.addEventListener("abort", stop);
    });
  }

  /** Ends the process at once. It holds nothing that must be saved. */
  kill(): void {
    this.isOver = true;
    this.child.kill("SIGKILL");
  }

  private send(request: SqlRequest): void {
    // A process that has died answers through `closed`.
    if (this.child.connected) this.child.send(request, () => {});
  }

  private describeExit(status: number | null, signal: string | null): string {
    if (signal === "SIGKILL") return "it was killed, as when the machine runs out of memory; lower FRESHET_SQL_MEMORY";
    const error = /^.*Error.*$/m.exec(this.stderr)?.[0];
    return `${signal ?? `exit status ${status}`}${error ? ` (${error.trim()})` : ""}`;
  }
}

/** Checks whether a failure lies with the machine, so that another try may succeed. */
export const isTransient = ({ type }: SqlFailure): boolean =>
  /^(Process|IO|HTTP|Out of Memory|INTERRUPT|FATAL)$/i.test(type);

function unwrap<Value>(answer: Answer<Value>): Value {
  if ("value" in answer) return answer.value;
  throw new TaskError(answer.failure.message, isTransient(answer.failure));
}

export class SqlClient implements TableWorker {
  private readonly processes = new Map<string, SqlProcess>();

  constructor(private readonly env: Environment) {}

  /** Starts the process for a folder, unless it is running. */
  start(cwd: string): SqlProcess {
    const known = this.processes.get(cwd);
    const running = known && !known.isOver ? known : new SqlProcess(cwd, this.env);
    this.processes.set(cwd, running);
    return running;
  }

  request<Name extends keyof Operations>(
    operation: Name,
    argument: Parameters<Operations[Name]>[0],
    cwd: string,
    signal?: StopSignal,
  ): Promise<Answer<ReturnType<Operations[Name]>>> {
    return this.start(cwd).request(operation, argument, signal) as Promise<Answer<ReturnType<Operations[Name]>>>;
  }

  /** @throws UserError if DuckDB cannot start. */
  async parse(texts: readonly string[], cwd: string): Promise<QueryFacts[]> {
    return unwrap(await this.request("parse", texts, cwd));
  }

  async seal(request: SealRequest, cwd: string, signal: StopSignal): Promise<Sealed> {
    return unwrap(await this.request("seal", request, cwd, signal));
  }

  async split(request: SplitRequest, cwd: string, signal: StopSignal): Promise<FoundText | null> {
    return unwrap(await this.request("split", request, cwd, signal));
  }

  async merge(table: LocalTable, target: string, cwd: string, signal: StopSignal): Promise<void> {
    unwrap(await this.request("merge", { table, target }, cwd, signal));
  }

  async close(): Promise<void> {
    for (const each of this.processes.values()) each.kill();
    await Promise.all(Array.from(this.processes.values(), ({ closed }) => closed));
  }
}
