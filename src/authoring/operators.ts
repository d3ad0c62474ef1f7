// Operators as the bodies of nodes. Their text may hold templates, as in TOML: `{{ partition.date }}`.

/** A body that is not a function. Its output is `unknown`, unless the node has a `schema`. */
export interface Operator {
  readonly operator: "shell" | "subprocess" | "http" | "object_exists" | "state_key";
  readonly params: object;
}

interface ProgramParams {
  /** As in `90s` or `1h30m`. */
  readonly timeout?: string | undefined;
  /** With `log`, stdout goes to the log, and the output is what the program writes to the file `$FRESHET_OUTPUT`. */
  readonly stdout?: "output" | "log" | undefined;
}

/** Runs a command with `sh -c`. Its output is the JSON that it prints. */
export function shell(
  params: ProgramParams & { readonly command: string; readonly env?: Readonly<Record<string, string>> | undefined },
): Operator {
  return { operator: "shell", params };
}

/** Runs a program with no shell, and gives it the task as JSON on stdin. Its output is the JSON that it prints. */
export function subprocess(params: ProgramParams & { readonly argv: readonly string[] }): Operator {
  return { operator: "subprocess", params };
}

/** Makes one request. Its output is `{ status, body }`. */
export function http(params: {
  readonly url: string;
  readonly method?: string | undefined;
  readonly headers?: Readonly<Record<string, string>> | undefined;
  readonly body?: string | undefined;
  /** One minute by default. */
  readonly timeout?: string | undefined;
}): Operator {
  return { operator: "http", params };
}

/** Waits until a `file://`, `s3://`, `gs://` or `az://` object exists, and holds no slot meanwhile. */
export function objectExists(params: {
  readonly url: string;
  /** One minute by default. */
  readonly interval?: string | undefined;
  /** One day by default. */
  readonly timeout?: string | undefined;
}): Operator {
  return { operator: "object_exists", params };
}

/** Waits until a key of State has a value, which is its output. It holds no slot meanwhile. */
export function stateKey(params: {
  /** As `module.state`. */
  readonly state: string;
  readonly key: string;
  /** One day by default. */
  readonly timeout?: string | undefined;
}): Operator {
  return { operator: "state_key", params };
}
