// Fields that several routes take.
import * as z from "zod";
import type { LabelFilter } from "../../model/graph.js";
import { keyHint, keyShape } from "../../model/keyed.js";
import { limits } from "../../model/limits.js";

export const vars = z.record(z.string(), z.unknown()).optional().describe("Values for the graph's variables");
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
  .pipe(vars)
  .optional()
  .describe("Values for the graph's variables, as a JSON object");

export const key = z.string().regex(keyShape, keyHint);
export const keys = z
  .array(key)
  .min(1)
  .max(limits.pageItems)
  .optional()
  .describe("Of a graph with keys. By default all");

export const labels = {
  tag: z.string().optional().describe("One, or several with commas between them, of which any will do"),
  owner: z.string().optional(),
};
export const filterOf = ({ tag, owner }: { tag?: string | undefined; owner?: string | undefined }): LabelFilter => ({
  tag: tag?.split(","),
  owner,
});
