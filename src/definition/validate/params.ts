// Reads the `params` of each operator.
import type { Duration, OperatorName, Pairs, Params } from "../../core/graph/operators.js";
import type { Template } from "../../core/templates/parse.js";
import { quote } from "../../util/text.js";
import type { Path } from "../diagnostics.js";
import type { Table } from "./table.js";

/** Parses and checks the template at a path in a table. */
export type ReadTemplate = (table: Table, at: Path, text: string) => Template;

type Reader<Name extends OperatorName> = (
  table: Table,
  template: ReadTemplate,
) => Omit<Extract<Params<Template>, { operator: Name }>, "operator">;

const httpToken = /^[!#$%&'*+.^_`|~0-9A-Za-z-]+$/;
const oneMinute: Duration = { text: "1m", ms: 60_000 };
const oneDay: Duration = { text: "1d", ms: 86_400_000 };

export function optionalText(table: Table, key: string, template: ReadTemplate, hint?: string): Template | undefined {
  const text = table.string(key, hint);
  return text === undefined ? undefined : template(table, [key], text);
}

function requiredText(table: Table, key: string, example: string, template: ReadTemplate): Template {
  table.require(key, `add ${key} = ${quote(example)} under [node.params]`);
  return optionalText(table, key, template) ?? [];
}

function pairs(params: Table, key: string, template: ReadTemplate): Pairs<Template> {
  const table = params.table(key);
  return table?.keys.map((name) => [name, optionalText(table, name, template) ?? []]) ?? [];
}

export function readEnv(table: Table, template: ReadTemplate): Pairs<Template> {
  const env = pairs(table, "env", template);
  for (const [name] of env.filter(([name]) => name === "" || /[=\0]/.test(name))) {
    table.report(["env", name], `${quote(name)} cannot be the name of a variable`, { onKey: true });
  }
  return env;
}

function programParams(table: Table): { timeout: Duration | undefined; stdout: "output" | "log" | undefined } {
  return { timeout: table.duration("timeout"), stdout: table.keyword("stdout", ["output", "log"]) };
}

const readers: { readonly [Name in OperatorName]: Reader<Name> } = {
  shell(table, template) {
    const command = requiredText(table, "command", "./load.sh", template);
    return { command, env: readEnv(table, template), ...programParams(table) };
  },
  subprocess(table, template) {
    const argv = table.require("argv", 'add argv = ["python3", "load.py"] under [node.params]').strings("argv");
    if (argv?.length === 0) {
      table.report(["argv"], `${table.label("argv")} is empty`, { hint: () => "its first item is the program to run" });
    }
    const env = readEnv(table, template);
    return {
      env: env.length > 0 ? env : undefined,
      argv: argv?.map((text, position) => template(table, ["argv", position], text ?? "")) ?? [],
      ...programParams(table),
    };
  },
  http(table, template) {
    const method = table.string("method") ?? "GET";
    if (!httpToken.test(method)) {
      table.report(["method"], `${quote(method)} is not an HTTP method`, {
        hint: () => "write one word, such as GET or POST; it cannot hold a reference",
      });
    }
    return {
      url: requiredText(table, "url", "https://example.com/", template),
      method,
      headers: pairs(table, "headers", template),
      body: optionalText(table, "body", template),
      timeout: table.duration("timeout") ?? oneMinute,
    };
  },
  object_exists: (table, template) => ({
    url: requiredText(table, "url", "s3://bucket/key", template),
    interval: table.duration("interval") ?? oneMinute,
    timeout: table.duration("timeout") ?? oneDay,
  }),
  state_key(table, template) {
    const state = table.require("state", 'add state = "billing.flags" under [node.params]').string("state");
    if (state !== undefined && !/^[\w-]{1,125}\.[\w-]{1,125}$/.test(state)) {
      table.report(["state"], `${quote(state)} is not a state's full name`, {
        hint: () => 'write module.state, as in "billing.flags"; it cannot hold a reference',
      });
    }
    const key = requiredText(table, "key", "approve.{{ partition }}", template);
    const shape = key.map((part) => (typeof part === "string" ? part : "x")).join("");
    if (typeof table.raw("key") === "string" && !/^[-/_=a-zA-Z0-9]+(\.[-/_=a-zA-Z0-9]+)*$/.test(shape)) {
      table.report(["key"], `${table.label("key")} is not a key`, {
        hint: () => "use letters, digits and - _ / =, with single dots between names",
      });
    }
    return { state: state ?? "", key, timeout: table.duration("timeout") ?? oneDay };
  },
  function: (table) => ({ timeout: table.duration("timeout"), isolate: table.boolean("isolate") ?? false }),
};

/** The operators that a TOML file can name. */
export const operatorNames = Object.keys(readers).filter((name) => name !== "function") as OperatorName[];

/** The parameters that users put directly under `[[node]]` by mistake. */
export const paramKeys = "command env argv url method headers body interval timeout stdout state key".split(" ");

export function readParams(operator: OperatorName, table: Table, template: ReadTemplate): Params<Template> {
  return Object.assign(readers[operator](table, template), { operator }) as Params<Template>;
}
