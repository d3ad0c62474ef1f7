import { keyPatterns } from "../core/records/store-keys.js";
import type { RecordStep } from "./step.js";

/** Format 1 did not record whether `publish` or `dev` published a graph. */
export const publishers: RecordStep = {
  name: "publishers",
  pattern: keyPatterns.graphs,
  convert: ({ value }) => JSON.stringify({ published_by: "unknown", ...JSON.parse(value) }),
};
