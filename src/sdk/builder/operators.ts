// The built-in operators, for use as node bodies. Their strings may contain templates, such as `{{ partition.date }}`.

/** A built-in body for a node, used in place of a function. Its output is `unknown` unless the node has a `schema`. */
export interface Operator {
  readonly operator: "shell" | "subprocess" | "python" | "sql" | "http" | "object_exists" | "state_key";
  readonly params: object;
}

interface ProgramParams {
  /** The time limit for one attempt, such as `90s` or `1h30m`. */
  readonly timeout?: string | undefined;
  /** Where stdout goes. With `log` it is logged, and the program writes its output to the file `$FRESHET_OUTPUT`. */
  readonly stdout?: "output" | "log" | undefined;
}

/** Runs a command with `sh -c`. The node's output is the JSON that the command prints. */
export function shell(
  params: ProgramParams & { readonly command: string; readonly env?: Readonly<Record<string, string>> | undefined },
): Operator {
  return { operator: "shell", params };
}

/** Runs a program without a shell, and passes it the task as JSON on stdin. The output is the JSON that it prints. */
export function subprocess(params: ProgramParams & { readonly argv: readonly string[] }): Operator {
  return { operator: "subprocess", params };
}

/** Calls a Python function, whose parameters name its inputs. The node's output is what the function returns. */
export function python(params: {
  /** The function, as `module:function`, such as `tasks.clean:clean`. */
  readonly function: string;
  /** The time limit for one attempt, such as `90s` or `1h30m`. */
  readonly timeout?: string | undefined;
}): Operator {
  return { operator: "python", params };
}

/** A query's text, or its file from the graph's folder, with a time limit for one attempt and the kind of its output. */
export type Query =
  | string
  | (({ readonly query: string } | { readonly file: string }) & {
      readonly timeout?: string | undefined;
      readonly output?: "table" | "json" | undefined;
    });

/**
 * Runs a SELECT on DuckDB, which names assets and sources as tables. The node's output is the table of its rows, and a
 * check fails if there are any.
 */
export function sql(query: Query): Operator {
  return { operator: "sql", params: typeof query === "string" ? { query } : query };
}

/** Sends one HTTP request. The node's output is `{ status, body }`. */
export function http(params: {
  readonly url: string;
  readonly method?: string | undefined;
  readonly headers?: Readonly<Record<string, string>> | undefined;
  readonly body?: string | undefined;
  /** The time limit for one attempt. The default is one minute. */
  readonly timeout?: string | undefined;
}): Operator {
  return { operator: "http", params };
}

/** Waits until a `file://`, `s3://`, `gs://` or `az://` object exists. The task uses no pool slot while it waits. */
export function objectExists(params: {
  readonly url: string;
  /** The time between polls. The default is one minute. */
  readonly interval?: string | undefined;
  /** How long to wait before the task fails. The default is one day. */
  readonly timeout?: string | undefined;
}): Operator {
  return { operator: "object_exists", params };
}

/** Waits until a State key has a value, and outputs that value. The task uses no pool slot while it waits. */
export function stateKey(params: {
  /** The State's full name, in the form `module.state`. */
  readonly state: string;
  readonly key: string;
  /** How long to wait before the task fails. The default is one day. */
  readonly timeout?: string | undefined;
}): Operator {
  return { operator: "state_key", params };
}
