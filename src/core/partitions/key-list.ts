// Parses the output that `keys_from` names. Each of its items is a partition key, or an object whose `id` is one.

import { type Json, jsonChild, jsonItems, jsonOf, unquoteJson } from "../../util/json/text.js";
import { clauses, plural, quote, shorten, someOf } from "../../util/text.js";
import { formatBytes, limits } from "../limits.js";
import { isTableText, listHint } from "../tables/description.js";
import { partitionKeyHint, partitionKeyOf, partitionKeyPattern } from "./partition-keys.js";

/** A list's items by key, in its order. A key that is listed by itself has no item. */
export type ListedItems = ReadonlyMap<string, Json | undefined>;

/** What is wrong with a list, as a clause about its asset. */
export interface ListProblem {
  readonly problem: string;
  /** True if the fault lies in some of the items. */
  readonly isOfItems?: true;
}

export function keyOfItem(item: Json): string | undefined {
  const id = item[0] === "{" ? jsonChild(item, "id") : item;
  return id && /^["\d-]/.test(id) && partitionKeyPattern.test(unquoteJson(id)) ? unquoteJson(id) : undefined;
}

const itemHint = `${partitionKeyHint}, or an object with one as its "id"`;

export function parseKeyList(output: Json): ListedItems | ListProblem {
  if (isTableText(output))
    return { problem: clauses("whose output must be an array of keys, and is a table", listHint) };
  if (output[0] !== "[") return { problem: `whose output must be an array of keys, and is ${shorten(output, 60)}` };
  const [items, bad] = [new Map<string, Json | undefined>(), [] as string[]];
  for (const listed of jsonItems(output)) {
    const [key, item] = [keyOfItem(listed), listed[0] === "{" ? listed : undefined];
    if (key === undefined) bad.push(shorten(listed, 60));
    else if (items.has(key) && items.get(key) !== item)
      return { problem: `which lists different items for the key ${quote(key)}`, isOfItems: true };
    else if (item && Buffer.byteLength(item) > limits.keyItemBytes) {
      const most = formatBytes(limits.keyItemBytes);
      return { problem: `whose item for the key ${quote(key)} is past the limit of ${most}`, isOfItems: true };
    } else if (items.set(key, item).size > limits.keys)
      return { problem: `which lists more than the limit of ${limits.keys}; let a key stand for a group` };
  }
  if (bad.length === 0) return items;
  const problem = `which lists ${plural(bad.length, "item")} that cannot be a key: ${someOf(bad)}`;
  return { problem: clauses(problem, itemHint), isOfItems: true };
}

/** Returns a run's `partition.item`: the object that was listed for its key, or else the key itself. */
export function partitionItemOf(partition: string, item: Json | undefined): Json | undefined {
  const key = partitionKeyOf(partition);
  return item ?? (key === undefined ? undefined : jsonOf(key));
}
