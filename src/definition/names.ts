import { namePattern } from "../model/graph.js";
import { quote } from "../model/text.js";
import type { Table } from "./table.js";

function respelled(name: string): string {
  return name
    .replace(/([a-z0-9])([A-Z])/g, "$1_$2")
    .toLowerCase()
    .replace(/[^a-z0-9_]+/g, "_");
}

/** A bad name is reported but still given, so that what refers to it raises no second fault. */
export function readName(table: Table, key: string): string | undefined {
  const name = table.string(key);
  if (name !== undefined && !namePattern.test(name)) {
    table.fault([key], `${table.label(key)} ${quote(name)} must be one or more of a-z, 0-9 and _`, {
      hint: () => (/[a-z0-9]/i.test(name) ? `did you mean ${quote(respelled(name))}?` : undefined),
    });
  }
  return name;
}
