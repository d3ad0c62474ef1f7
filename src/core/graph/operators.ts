// Declares each operator: its parameters, and how they are read, rendered and fingerprinted. `createOperators` has the
// code that runs them. `Text` is a template in a definition, and a string once rendered.
import { TaskError } from "../../util/errors.js";
import { quote } from "../../util/text.js";
import { type QueryParams, sqlOperator } from "../sql/params.js";
import { renderBody } from "../templates/escape/body.js";
import { renderCommand } from "../templates/escape/shell.js";
import { renderUrl } from "../templates/escape/url.js";
import { referencesOf, type Template } from "../templates/parse.js";
import { renderStateKey, renderText } from "../templates/render.js";
import { resolveTemplate, type TemplateScope } from "../templates/scope.js";
import type { Duration, Pairs, ReadTemplate, Table } from "./table.js";

interface ProgramParams {
  readonly timeout?: Duration;
  readonly stdout?: "output" | "log";
  /** The exit status that marks the task as skipped. */
  readonly skipOn?: number;
}

interface FunctionParams {
  readonly timeout: Duration | undefined;
  readonly isolate: boolean;
}

interface ParamsByOperator<Text> {
  shell: ProgramParams & {
    command: Text;
    env: Pairs<Text>;
    /** Set by rendering: the variables that carry the command's values, and whether to hide it from `ps`. */
    values?: Pairs<string>;
    isPrivate?: boolean;
  };
  subprocess: ProgramParams & { argv: readonly Text[]; env?: Pairs<Text> };
  http: { url: Text; method: string; headers: Pairs<Text>; body?: Text; timeout: Duration };
  object_exists: { url: Text; interval: Duration; timeout: Duration };
  state_key: { state: string; key: Text; timeout: Duration };
  python: FunctionParams & { function: string };
  sql: QueryParams;
  /** A script's own function, which is found in its code by the node's name. */
  function: FunctionParams;
}

export type OperatorName = keyof ParamsByOperator<string>;
export type ParamsOf<Name extends OperatorName, Text = string> = Name extends unknown
  ? Readonly<{ operator: Name } & ParamsByOperator<Text>[Name]>
  : never;
export type Params<Text = string> = ParamsOf<OperatorName, Text>;

interface Declaration<Written, Rendered> {
  /** A `program` takes `stdout`, `env` and `skip_on`. A `sensor` waits, so it ignores the `timeout` of `[defaults]`. */
  readonly kind: "program" | "call" | "sensor";
  read(table: Table, template: ReadTemplate): Written;
  templates(params: Written): Template[];
  /** Fills in the templates, and escapes each value for its position. */
  render(params: Written, scope: TemplateScope): Rendered;
  /** Returns what affects the task's result, so not timeouts. A change here makes every stored result stale. */
  fingerprint(params: Written): unknown[];
}

const oneMinute: Duration = { text: "1m", ms: 60_000 };
const oneDay: Duration = { text: "1d", ms: 86_400_000 };

const pythonName = /^[\p{L}_][\p{L}\d_]*(\.[\p{L}\d_]+)*:[\p{L}\d_]+(\.[\p{L}\d_]+)*$/u;

const operators: {
  readonly [Name in OperatorName]: Declaration<ParamsByOperator<Template>[Name], ParamsByOperator<string>[Name]>;
} = {
  shell: {
    kind: "program",
    read: (table, template) => ({
      command: required(table, "command", "./load.sh").template("command", "The command for sh -c.", template) ?? [],
      env: readEnv(table, template),
      ...readProgramParams(table),
    }),
    templates: ({ command, env }) => [command, ...valuesOf(env)],
    render(params, scope) {
      const { text: command, values, holdsEnv } = renderCommand(resolveTemplate(params.command, scope));
      const isPrivate =
        holdsEnv || referencesOf(params.command).some(({ raw, source }) => raw && source.kind === "env");
      return { ...params, command, values, isPrivate, env: renderPairs(params.env, scope) };
    },
    fingerprint: ({ command, env, stdout }) => [normalizeTemplate(command), normalizePairs(env), stdout === "log"],
  },

  subprocess: {
    kind: "program",
    read(table, template) {
      table.require("argv", 'add argv = ["python3", "load.py"] under [node.params]');
      const words = table.strings("argv", "The program and its arguments.");
      if (words?.length === 0)
        table.report(["argv"], `${table.label("argv")} is empty`, "its first item is the program to run");
      const env = readEnv(table, template);
      const argv = words?.map((text, position) => template(table, ["argv", position], text ?? "")) ?? [];
      return { env: env.length > 0 ? env : undefined, argv, ...readProgramParams(table) };
    },
    templates: ({ argv, env = [] }) => [...argv, ...valuesOf(env)],
    render: (params, scope) => ({
      ...params,
      argv: params.argv.map((word) => renderText(word, scope)),
      env: params.env && renderPairs(params.env, scope),
    }),
    fingerprint({ argv, stdout }) {
      const words = isDbtCommand(argv) ? argv.filter((word) => !isDbtGuard(word)) : argv;
      return [words.map(normalizeTemplate), stdout === "log"];
    },
  },

  http: {
    kind: "call",
    read(table, template) {
      const method = table.string("method", 'The request\'s method. Default: "GET".') ?? "GET";
      if (!/^[!#$%&'*+.^_`|~0-9A-Za-z-]+$/.test(method)) {
        const hint = "write one word, such as GET or POST; it cannot hold a reference";
        table.report(["method"], `${quote(method)} is not an HTTP method`, hint);
      }
      return {
        url: required(table, "url", "https://example.com/").template("url", "The URL to request.", template) ?? [],
        method,
        headers: table.templates("headers", "The request's headers.", template),
        body: table.template("body", "The request's body.", template),
        timeout: readTimeout(table) ?? oneMinute,
      };
    },
    templates: ({ url, headers, body = [] }) => [url, ...valuesOf(headers), body],
    render(params, scope) {
      const headers = renderPairs(params.headers, scope);
      const broken = headers.find(([, value]) => /[\r\n]/.test(value));
      if (broken) throw new TaskError(`the header ${quote(broken[0])} would hold a line break`);
      const contentType = headers.find(([name]) => name.toLowerCase() === "content-type")?.[1] ?? "";
      const body = params.body && renderBody(resolveTemplate(params.body, scope), contentType);
      return { ...params, url: renderUrl(resolveTemplate(params.url, scope)), headers, body };
    },
    fingerprint({ method, url, headers, body }) {
      return [method, normalizeTemplate(url), normalizePairs(headers), normalizeTemplate(body)];
    },
  },

  object_exists: {
    kind: "sensor",
    read: (table, template) => ({
      url: required(table, "url", "s3://bucket/key").template("url", "A file, s3, gs or az URL.", template) ?? [],
      interval: table.duration("interval", 'The time between polls. Default: "1m".') ?? oneMinute,
      timeout: readWait(table),
    }),
    templates: ({ url }) => [url],
    render: (params, scope) => ({ ...params, url: renderUrl(resolveTemplate(params.url, scope)) }),
    fingerprint: ({ url }) => [normalizeTemplate(url)],
  },

  state_key: {
    kind: "sensor",
    read(table, template) {
      const state = required(table, "state", "billing.flags").string("state", "The State's name, as module.state.");
      if (state !== undefined && !/^[\w-]{1,125}\.[\w-]{1,125}$/.test(state)) {
        const hint = 'write module.state, as in "billing.flags"; it cannot hold a reference';
        table.report(["state"], `${quote(state)} is not a state's full name`, hint);
      }
      const key = required(table, "key", "approve.{{ partition }}").template("key", "The key to wait for.", template);
      const shape = key?.map((part) => (typeof part === "string" ? part : "x")).join("");
      if (shape !== undefined && !/^[-/_=a-zA-Z0-9]+(\.[-/_=a-zA-Z0-9]+)*$/.test(shape)) {
        const hint = "use letters, digits and - _ / =, with single dots between names";
        table.report(["key"], `${table.label("key")} is not a key`, hint);
      }
      return { state: state ?? "", key: key ?? [], timeout: readWait(table) };
    },
    templates: ({ key }) => [key],
    render: (params, scope) => ({ ...params, key: renderStateKey(params.key, scope) }),
    fingerprint: ({ state, key }) => [state, normalizeTemplate(key)],
  },

  python: {
    kind: "call",
    read(table) {
      const example = "tasks.clean:clean";
      const name = required(table, "function", example).string("function", "The function to call, as module:function.");
      if (name !== undefined && !pythonName.test(name)) {
        const spelled = name
          .replace(/\.py(?=:)/, "")
          .replace(/^\.\//, "")
          .replaceAll("/", ".")
          .replace(/\.(?=\w+$)(?<!:.*)/, ":");
        const hint = `write ${pythonName.test(spelled) ? quote(spelled) : `module:function, as in ${quote(example)}`}`;
        table.report(["function"], `${quote(name)} does not name a Python function`, hint);
      }
      return { function: name ?? "", ...readFunctionParams(table) };
    },
    templates: () => [],
    render: (params) => params,
    // The function's code counts, wherever it lies.
    fingerprint: () => [],
  },

  sql: {
    ...sqlOperator,
    fingerprint: ({ words, query, isJson }) => [
      words,
      normalizeTemplate(referencesOf(query)),
      ...(isJson ? ["json"] : []),
    ],
  },

  function: {
    kind: "call",
    read: (table) => readFunctionParams(table),
    templates: () => [],
    render: (params) => params,
    fingerprint: () => [],
  },
};

/** The operators that a TOML file can name. */
export const operatorNames = Object.keys(operators).filter((name) => name !== "function") as OperatorName[];

export const declarationOf = (name: OperatorName) => operators[name] as Declaration<Params<Template>, Params>;

export const readParams = (operator: OperatorName, table: Table, template: ReadTemplate): Params<Template> =>
  Object.assign(declarationOf(operator).read(table, template), { operator });

/** Renders a node's parameters for one task. @throws TaskError */
export const renderParams = (params: Params<Template>, scope: TemplateScope): Params =>
  declarationOf(params.operator).render(params, scope);

/** Returns a request's headers, or a program's own environment variables. */
export const pairsOf = <Text>(params: Params<Text>): Pairs<Text> =>
  "headers" in params ? params.headers : "env" in params ? (params.env ?? []) : [];

const required = (table: Table, key: string, example: string): Table =>
  table.require(key, `add ${key} = ${quote(example)} under [node.params]`);

const readTimeout = (table: Table) => table.duration("timeout", 'The time limit for one attempt, such as "1h30m".');
const readWait = (table: Table) => table.duration("timeout", 'How long to wait. Default: "1d".') ?? oneDay;

const readFunctionParams = (table: Table): FunctionParams => ({
  timeout: readTimeout(table),
  isolate: table.boolean("isolate", "Runs each attempt in a process of its own.") ?? false,
});

/** Checks whether a node's body is a function, in any language. */
export const callsFunction = ({ operator }: Pick<Params, "operator">): boolean =>
  operator === "function" || operator === "python";

export const readProgramParams = (table: Table): ProgramParams => ({
  timeout: readTimeout(table),
  stdout: table.keyword("stdout", ["output", "log"], '"log" logs stdout, and reads the output from $FRESHET_OUTPUT.'),
});

export function readEnv(table: Table, template: ReadTemplate): Pairs<Template> {
  const env = table.templates("env", "More environment variables for the program.", template);
  for (const [name] of env)
    if (/^$|[=\0]/.test(name)) table.refuse(["env", name], `${quote(name)} cannot be the name of a variable`);
  return env;
}

const valuesOf = (pairs: Pairs<Template>): Template[] => pairs.map(([, value]) => value);

const renderPairs = (pairs: Pairs<Template>, scope: TemplateScope): Pairs<string> =>
  pairs.map(([name, value]) => [name, renderText(value, scope)]);

/** Returns a template without its spelling, so that `{{x}}` and `{{ x }}` have the same fingerprint. */
export const normalizeTemplate = (template: Template | undefined): unknown =>
  template?.map((part) => (typeof part === "string" ? part : [part.text, part.json, part.raw]));

export const isNormalizedReference = (value: unknown): value is [text: string, json: boolean, raw: boolean] =>
  Array.isArray(value) && value.length === 3 && typeof value[0] === "string" && typeof value[1] === "boolean";

export const normalizePairs = (pairs: Pairs<Template>): unknown =>
  [...pairs].sort(([a], [b]) => (a < b ? -1 : 1)).map(([name, value]) => [name, normalizeTemplate(value)]);

const isDbtCommand = (argv: readonly Template[]): boolean => argv[0]?.[0] === "freshet" && argv[1]?.[0] === "dbt";

export const isDbtCall = (params: Params<Template>): boolean =>
  params.operator === "subprocess" && isDbtCommand(params.argv);

/** Checks whether a word is a flag of `freshet dbt` that only guards a node's work, and so is not fingerprinted. */
const isDbtGuard = ([text]: Template): boolean =>
  typeof text === "string" && /^--(parents|absent|optional|within)=/.test(text);
