// The conversions from format 1, in the order in which they run.

import { assetHeads, taskHeads } from "./heads.js";
import { publishers } from "./publishers.js";
import { requestedReruns } from "./requested-reruns.js";
import { runningTasks } from "./running-tasks.js";
import { baselines } from "./staleness/take-baselines.js";
import type { Step } from "./step.js";
import { tokens } from "./tokens.js";

export const steps: readonly Step[] = [
  tokens,
  runningTasks,
  requestedReruns,
  publishers,
  assetHeads,
  taskHeads,
  baselines,
];
