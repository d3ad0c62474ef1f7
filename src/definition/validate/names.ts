// Reads and validates the names of graphs, nodes, assets and environment variables.
import { namePattern } from "../../core/graph/graph.js";
import { quote } from "../../util/text.js";
import type { Path } from "../diagnostics.js";
import type { Table } from "./table.js";

/** Suggests a valid spelling of a name, unless too much of it would be lost, as with non-Latin letters. */
function suggestName(name: string): string | undefined {
  const unaccented = name.normalize("NFKD").replace(/\p{M}/gu, "");
  if (!/^[ -~]+$/.test(unaccented) || !/[a-z0-9]/i.test(unaccented)) return undefined;
  const words = unaccented.replace(/([a-z0-9])([A-Z])/g, "$1_$2").toLowerCase();
  return `did you mean ${quote(words.replace(/[^a-z0-9_]+/g, "_"))}?`;
}

function checkName(table: Table, at: readonly [string, ...Path], name: string | undefined): void {
  if (name === undefined || namePattern.test(name)) return;
  table.report(at, `${table.label(at[0])} ${quote(name)} must be one or more of a-z, 0-9 and _`, {
    hint: () => suggestName(name),
  });
}

/** Reads a name. An invalid name is reported but still returned, so that references to it cause no second error. */
export function readName(table: Table, key: string): string | undefined {
  const name = table.string(key);
  checkName(table, [key], name);
  return name;
}

export function readNames(table: Table, key: string): string[] {
  const names = table.strings(key) ?? [];
  for (const [position, name] of names.entries()) checkName(table, [key, position], name);
  return names.filter((name) => name !== undefined);
}

const noNames = [] as const;

/** Reads a list of environment variables. */
export function readVariableNames(table: Table, key: string): readonly string[] {
  const names = table.strings(key)?.flatMap((name, position) => {
    if (name === undefined || /^[^\s=\0${}]+$/.test(name)) return name ?? [];
    table.report([key, position], `${quote(name)} cannot be the name of a variable`, {
      hint: () => 'write the name alone, as in "REGION"',
    });
    return [];
  });
  return names ?? noNames;
}
