// Reads the `owner` and `tags` of a graph or a node.
import type { Labels } from "../../core/graph/graph.js";
import { quote } from "../../util/text.js";
import type { Table } from "./table.js";

export const noLabels: Labels = { owner: undefined, tags: [] };

/** Reads the labels. An owner replaces the inherited one, and tags are added to the inherited ones. */
export function readLabels(table: Table, inherited: Labels): Labels {
  const [owner, given] = [table.string("owner"), table.strings("tags")];
  if (owner === undefined && !given) return inherited;
  const tags = (given ?? []).flatMap((tag, position) => {
    if (tag === undefined || /^[^\s,\p{Cc}]{1,100}$/u.test(tag)) return tag ?? [];
    table.report(["tags", position], `${quote(tag)} is not a tag`, {
      hint: () => "a tag is one word of up to 100 characters, without commas",
    });
    return [];
  });
  return { owner: owner ?? inherited.owner, tags: [...new Set([...inherited.tags, ...tags])] };
}
