// Pagination. A cursor names the first item of a page, by its key or, in a list without keys, by its offset.
import * as z from "zod";
import { limits } from "../core/limits.js";

export interface Page<Item> {
  readonly items: Item[];
  /** The `cursor` of the next page, if there is one. */
  readonly next: string | undefined;
}

export const wholeNumberField = z.coerce.number().int().min(0);

const limitOf = (fallback: number, most: number) => wholeNumberField.min(1).max(most).default(fallback);
const cursorHelp = "The `next` value of the previous page";

export const keyPaging = (fallback = 100) => ({
  limit: limitOf(fallback, limits.pageItems),
  cursor: z
    .string()
    .regex(/^(?:[\w=-]{1,256}|~[\w-]{1,1200})$/, 'pass the "next" value of an earlier page')
    .transform((cursor) => (cursor[0] === "~" ? Buffer.from(cursor.slice(1), "base64url").toString() : cursor))
    .optional()
    .describe(cursorHelp),
});

export const offsetPaging = (fallback = 100, most: number = limits.pageItems) => ({
  limit: limitOf(fallback, most),
  cursor: wholeNumberField.default(0).describe(cursorHelp),
});

/** Encodes a key as a cursor that needs no escaping in a URL, whatever text a partition key contains. */
const cursorFor = (key: string): string =>
  /^[\w=-]{1,256}$/.test(key) ? key : `~${Buffer.from(key).toString("base64url")}`;

/** Builds a page from up to `limit + 1` items. The extra item becomes the next cursor. */
export function keyedPage<Item>(found: readonly Item[], limit: number, keyOf: (item: Item) => string): Page<Item> {
  const beyond = found[limit];
  return { items: found.slice(0, limit), next: beyond === undefined ? undefined : cursorFor(keyOf(beyond)) };
}

export function offsetPage<Item>(
  all: readonly Item[],
  { cursor, limit }: { cursor: number; limit: number },
): Page<Item> {
  return {
    items: all.slice(cursor, cursor + limit),
    next: all.length > cursor + limit ? String(cursor + limit) : undefined,
  };
}
