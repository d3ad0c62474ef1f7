// The entry point of a worker's SQL process. It serves many requests at a time, each on a connection that no other is using.
import type { DuckDBConnection } from "@duckdb/node-api";
import { openDatabase } from "../database.js";
import type { Operations, SqlRequest, SqlResponse } from "../protocol.js";
import { compareRows } from "./compare.js";
import { failureOf } from "./errors.js";
import { sampleOf, statisticsOf } from "./profile.js";
import { bindQuery, mergeParts, runQuery } from "./query.js";
import { sealTable } from "./seal.js";
import { splitTable } from "./split.js";
import { parseQueries } from "./syntax.js";

type Handlers = {
  [Name in keyof Operations]: (
    connection: DuckDBConnection,
    argument: Parameters<Operations[Name]>[0],
  ) => Promise<ReturnType<Operations[Name]>>;
};

const handlers: Handlers = {
  parse: parseQueries,
  bind: bindQuery,
  query: runQuery,
  sample: sampleOf,
  statistics: statisticsOf,
  compare: compareRows,
  seal: sealTable,
  split: splitTable,
  merge: mergeParts,
};

/** How often a request that was told to stop is interrupted. One interruption may fall between two statements. */
const interruptMs = 20;

const database = openDatabase(process.env, { errors_as_json: "true" });
// Each request reports this failure.
database.catch(() => {});
/** These operations leave no view or setting behind, so their connections are used again. */
const stateless: readonly (keyof Operations)[] = ["parse", "seal", "merge"];
const idle: DuckDBConnection[] = [];
const running = new Map<number, { connection?: DuckDBConnection; timer?: NodeJS.Timeout }>();

async function serve(id: number, operation: keyof Operations, argument: unknown): Promise<SqlResponse> {
  const request: { connection?: DuckDBConnection; timer?: NodeJS.Timeout } = {};
  running.set(id, request);
  const isStateless = stateless.includes(operation);
  try {
    request.connection = (isStateless && idle.pop()) || (await (await database).connect());
    return { id, value: await handlers[operation](request.connection, argument as never) };
  } catch (error) {
    return { id, failure: failureOf(error) };
  } finally {
    clearInterval(request.timer);
    running.delete(id);
    if (request.connection && isStateless && !request.timer) idle.push(request.connection);
    else request.connection?.closeSync();
  }
}

process.on("message", (request: SqlRequest) => {
  if (request.operation !== "stop") {
    void serve(request.id, request.operation, request.argument).then((response) => process.send?.(response, () => {}));
    return;
  }
  const stopped = running.get(request.id);
  if (stopped) stopped.timer ??= setInterval(() => stopped.connection?.interrupt(), interruptMs);
});
// An ordinary exit would wait for the queries of a worker that has gone.
process.on("disconnect", () => process.kill(process.pid, "SIGKILL"));
