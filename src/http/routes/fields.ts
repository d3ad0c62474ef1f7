// Request fields that several routes share.
import * as z from "zod";
import type { LabelFilter } from "../../core/graph/graph.js";
import { limits } from "../../core/limits.js";
import { partitionKeyHint, partitionKeyPattern } from "../../core/partitions/partition-keys.js";
import { HttpError } from "../problems.js";

/** The fields of every request that changes something. */
export const previewFields = {
  dry_run: z.boolean().optional().describe("Answer with the effect, and change nothing"),
  preview: z
    .string()
    .max(64)
    .optional()
    .describe("From a dry run. The request is refused if it would now do anything else"),
};

/** Returns a dry run's effect. @throws HttpError if the real request would be refused. */
export function effectOrThrow<Effect extends object>(effect: Effect | string): Effect {
  if (typeof effect === "string") throw new HttpError(409, effect);
  return effect;
}

export const varsField = z.record(z.string(), z.unknown()).optional().describe("Values for the graph's variables");
export const varsInQuery = z
  .string()
  .transform((text, context): unknown => {
    try {
      return JSON.parse(text);
    } catch {
      context.addIssue('give a JSON object, such as {"limit": 5}');
      return z.NEVER;
    }
  })
  .pipe(varsField)
  .optional()
  .describe("Values for the graph's variables, as a JSON object");

export const keyField = z.string().refine((text) => partitionKeyPattern.test(text), partitionKeyHint);

/** Splits a comma-separated query value. A backslash escapes a comma or a backslash. */
export function splitList(list: string): string[] {
  const items = [""];
  for (const [text, escaped] of list.matchAll(/\\([\\,])|./gs))
    if (text === ",") items.push("");
    else items[items.length - 1] += escaped ?? text;
  return items;
}
export const listHelp = "With commas between them. A comma or backslash in a key takes a backslash before it";

export const keysField = z
  .array(keyField)
  .min(1)
  .max(limits.pageItems)
  .optional()
  .describe("Of a graph with keys. By default all");

export const labelFields = {
  tag: z.string().optional().describe("One, or several with commas between them, of which any will do"),
  owner: z.string().optional(),
};
export const filterOf = ({ tag, owner }: { tag?: string | undefined; owner?: string | undefined }): LabelFilter => ({
  tag: tag?.split(","),
  owner,
});
