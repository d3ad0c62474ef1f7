// Reads the `[defaults]` table, whose values apply to nodes that do not set their own.
import { limits } from "../../core/limits.js";
import type { Finding } from "../diagnostics.js";
import { readVariableNames } from "./names.js";
import { operatorNames, type ReadTemplate, readEnv } from "./params.js";
import { isTable, Table } from "./table.js";

type Values = Readonly<Record<string, unknown>>;

/** The operators that take each default. Sensors take no `timeout`, since theirs limits waiting and not work. */
const operatorsWith: Readonly<Record<string, readonly string[]>> = {
  timeout: ["shell", "subprocess", "http", "function"],
  stdout: ["shell", "subprocess"],
};

function withDefaults({ timeout, stdout, env, ...ofNodes }: Values, node: Values): Values {
  const merged = { ...ofNodes, ...node };
  const operator = typeof merged.operator === "string" ? merged.operator.toLowerCase() : "";
  const { params = {} } = node;
  if (!isTable(params)) return merged;
  const added: Record<string, unknown> = {};
  for (const [key, value] of Object.entries({ timeout, stdout }))
    if (value !== undefined && params[key] === undefined && operatorsWith[key]?.includes(operator)) added[key] = value;
  const { env: own = {} } = params;
  if (isTable(env) && isTable(own) && operatorsWith.stdout?.includes(operator)) added.env = { ...env, ...own };
  return { ...merged, params: { ...params, ...added } };
}

export function checkDefaults(table: Table, template: ReadTemplate): void {
  table.keyword("operator", operatorNames);
  table.string("pool");
  table.integer("retries", 0, limits.retries);
  table.keyword("retry_on", ["transient", "any"]);
  table.duration("timeout");
  table.keyword("stdout", ["output", "log"]);
  readEnv(table, template);
  readVariableNames(table, "ignore_env");
  table.finish();
}

/** Returns a function that adds the defaults to a node's table. An invalid default is reported once, not per node. */
export function readDefaults(top: Table, template: ReadTemplate, errors: Finding[]): (node: Values) => Values {
  const values = top.raw("defaults");
  if (values !== undefined && !isTable(values)) top.mistyped(["defaults"], "a table", values, "write [defaults]");
  if (!isTable(values)) return (node) => node;
  const before = errors.length;
  checkDefaults(new Table(values, ["defaults"], "[defaults]", errors), template);
  const invalid = new Set(errors.slice(before).map(({ path }) => path[1]));
  const valid = Object.fromEntries(Object.entries(values).filter(([key]) => !invalid.has(key)));
  return (node) => withDefaults(valid, node);
}
