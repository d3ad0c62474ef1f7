// Reads a graph's partition keys, from `keys` or `keys_from`.
import type { Keying } from "../../core/graph/graph.js";
import { limits } from "../../core/limits.js";
import { partitionKeyHint, partitionKeyPattern } from "../../core/partitions/partition-keys.js";
import { quote } from "../../util/text.js";
import { readName } from "./names.js";
import type { Table } from "./table.js";

export function readKeying(table: Table): Keying | undefined {
  const [listed, from] = [table.strings("keys"), readName(table, "keys_from")];
  if (listed && from !== undefined)
    table.report(["keys_from"], 'it has both "keys" and "keys_from"', { onKey: true, hint: () => "keep one" });
  if (!listed) return from === undefined ? undefined : { from };
  if (listed.length === 0)
    table.report(["keys"], '"keys" is empty', { hint: () => 'name some, as in ["acme", "north-wind"]' });
  if (listed.length > limits.keys)
    table.report(["keys"], `it has ${listed.length} keys, past the limit of ${limits.keys}`);
  const keys = new Set<string>();
  for (const [position, key] of listed.entries()) {
    if (key === undefined) continue;
    if (!partitionKeyPattern.test(key))
      table.report(["keys", position], `${quote(key)} is not a key`, { hint: () => partitionKeyHint });
    else if (keys.has(key)) table.report(["keys", position], `the key ${quote(key)} is listed twice`);
    keys.add(key);
  }
  return { listed: [...keys].sort() };
}
