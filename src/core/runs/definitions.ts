// A run remembers the definitions that it has had, since its results may be of nodes that only an earlier one has.

import type { RunRecord } from "../records/records.js";

type Defined = Pick<RunRecord, "definition" | "earlier">;

const earlierMax = 16;

/** Returns the hashes of a run's definitions, with its present one last. */
export const definitionsOf = ({ definition, earlier = [] }: Defined): string[] => [...earlier, definition];

/** Returns the `earlier` of a run that moves to another definition. */
export const earlierAfterMove = (run: Defined): string[] => [...new Set(definitionsOf(run))].slice(-earlierMax);
