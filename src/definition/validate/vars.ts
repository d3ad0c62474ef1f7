import { isTable, type Table } from "../../core/graph/table.js";
import { isPlainJson, type Vars, varName } from "../../core/graph/vars.js";
import { limits } from "../../core/limits.js";
import { quote } from "../../util/text.js";

/** Converts the bigints that the TOML parser returns for integers into numbers. */
function withoutBigints(value: unknown): unknown {
  if (typeof value === "bigint") return Number(value);
  if (Array.isArray(value)) return value.map(withoutBigints);
  return isTable(value)
    ? Object.fromEntries(Object.entries(value).map(([name, each]) => [name, withoutBigints(each)]))
    : value;
}

/** Reads the `[vars]` table, sorted by name. Returns undefined if it is empty. */
export function readVars(top: Table): Vars | undefined {
  const table = top.table("vars");
  if (!table || table.keys.length === 0) return undefined;
  const entries = table.keys.sort().map((name) => {
    const value = withoutBigints(table.raw(name));
    if (!varName.test(name))
      table.refuse(
        [name],
        `${quote(name)} is not a variable's name`,
        "use up to 64 letters, digits and _, and start with no digit",
      );
    else if (value === null || !isPlainJson(value))
      table.mistyped(
        [name],
        "text, a number, true or false, an array or a table",
        table.raw(name),
        value === null
          ? 'the default gives the type, so write one such as 0 or ""'
          : "write a date or a very long number in quotes",
      );
    return [name, value];
  });
  const vars = Object.fromEntries(entries);
  if (JSON.stringify(vars).length > limits.varsCharacters)
    table.report(
      [],
      `"vars" is past the limit of ${limits.varsCharacters} characters`,
      "put the data in a file, and pass its path",
    );
  return vars;
}
