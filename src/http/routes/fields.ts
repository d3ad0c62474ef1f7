// Request fields that several routes share.
import * as z from "zod";
import type { LabelFilter } from "../../core/graph/graph.js";
import { limits } from "../../core/limits.js";
import { partitionKeyHint, partitionKeyPattern } from "../../core/partitions/partition-keys.js";
import { HttpError } from "../problems.js";

/** The fields of every request that changes something. */
export const previewFields = {
  dry_run: z.boolean().optional().describe("Return the effect without changing anything"),
  preview: z
    .string()
    .max(64)
    .optional()
    .describe("The `preview` of a dry run. The request is refused if its effect has changed"),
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
export const listHelp = "Comma-separated. Escape a comma or backslash in a partition key with a backslash";

export const keysField = z
  .array(keyField)
  .min(1)
  .max(limits.pageItems)
  .optional()
  .describe("The partition keys, if the graph has any. Defaults to all");

export const searchField = (where: string) => z.string().trim().default("").describe(`Text to find in ${where}`);

export const labelFields = {
  tag: z.string().optional().describe("One or more comma-separated tags, of which any may match"),
  owner: z.string().optional(),
};
export const filterOf = ({ tag, owner }: { tag?: string; owner?: string }): LabelFilter => ({
  tag: tag?.split(","),
  owner,
});
