import { type Labels, namePattern } from "../../core/graph/graph.js";
import type { Path, Table } from "../../core/graph/table.js";
import { quote } from "../../util/text.js";

/** Suggests a valid spelling of a name, unless too much of it would be dropped, as with non-Latin letters. */
function suggestName(name: string): string | undefined {
  const unaccented = name.normalize("NFKD").replace(/\p{M}/gu, "");
  if (!/^[ -~]+$/.test(unaccented) || !/[a-z0-9]/i.test(unaccented)) return undefined;
  const words = unaccented.replace(/([a-z0-9])([A-Z])/g, "$1_$2").toLowerCase();
  return `did you mean ${quote(words.replace(/[^a-z0-9_]+/g, "_"))}?`;
}

function checkName(table: Table, at: readonly [string, ...Path], name: string | undefined): void {
  if (name === undefined || namePattern.test(name)) return;
  table.report(at, `${table.label(at[0])} ${quote(name)} must be one or more of a-z, 0-9 and _`, () =>
    suggestName(name),
  );
}

/** Reads a name. An invalid name is reported but still returned, so that references to it cause no second error. */
export function readName(table: Table, key: string, about: string): string | undefined {
  const name = table.string(key, about);
  checkName(table, [key], name);
  return name;
}

export function readNames(table: Table, key: string, about: string): string[] {
  const names = table.strings(key, about) ?? [];
  for (const [position, name] of names.entries()) checkName(table, [key, position], name);
  return names.filter((name) => name !== undefined);
}

/** Reads the labels. An owner replaces the inherited one, and tags are added to the inherited ones. */
export function readLabels(table: Table, inherited: Labels = { owner: undefined, tags: [] }): Labels {
  const owner = table.string("owner", "The person or team responsible. Nodes inherit their graph's.");
  const given = table.strings("tags", "Words to filter by. Nodes also have their graph's.");
  if (owner === undefined && !given) return inherited;
  const tags = (given ?? []).flatMap((tag, position) => {
    if (tag === undefined || /^[^\s,\p{Cc}]{1,100}$/u.test(tag)) return tag ?? [];
    const hint = "a tag is one word of up to 100 characters, without commas";
    return table.report(["tags", position], `${quote(tag)} is not a tag`, hint) ?? [];
  });
  return { owner: owner ?? inherited.owner, tags: [...new Set([...inherited.tags, ...tags])] };
}
