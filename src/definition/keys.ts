// Reads a graph's partition keys, from `keys` or `keys_from`.
import type { Keying } from "../model/graph.js";
import { keyHint, keyShape } from "../model/keyed.js";
import { limits } from "../model/limits.js";
import { quote } from "../model/text.js";
import { readName } from "./names.js";
import type { Table } from "./table.js";

export function readKeying(table: Table): Keying | undefined {
  const [listed, from] = [table.strings("keys"), readName(table, "keys_from")];
  if (listed && from !== undefined)
    table.fault(["keys_from"], 'it has both "keys" and "keys_from"', { onKey: true, hint: () => "keep one" });
  if (!listed) return from === undefined ? undefined : { from };
  if (listed.length === 0)
    table.fault(["keys"], '"keys" is empty', { hint: () => 'name some, as in ["acme", "north-wind"]' });
  if (listed.length > limits.keys)
    table.fault(["keys"], `it has ${listed.length} keys, past the limit of ${limits.keys}`);
  const keys = new Set<string>();
  for (const [position, key] of listed.entries()) {
    if (key === undefined) continue;
    if (!keyShape.test(key)) table.fault(["keys", position], `${quote(key)} is not a key`, { hint: () => keyHint });
    else if (keys.has(key)) table.fault(["keys", position], `the key ${quote(key)} is listed twice`);
    keys.add(key);
  }
  return { listed: [...keys].sort() };
}
