// The conversions from format 1, in the order in which they run.

import { assetHeads, taskHeads } from "./heads.js";
import { publishers } from "./publishers.js";
import { runningTasks } from "./running-tasks.js";
import { baselines } from "./staleness/take-baselines.js";
import type { Step } from "./step.js";
import { tokens } from "./tokens.js";

export const steps: readonly Step[] = [tokens, runningTasks, publishers, assetHeads, taskHeads, baselines];
