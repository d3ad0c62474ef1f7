import { describe } from "vitest";
import { backups } from "./backups.js";
import { cron } from "./cron.js";
import { durations } from "./durations.js";
import { envFiles } from "./env-files.js";
import { json } from "./json.js";
import { checker } from "./kit.js";
import { partitions } from "./partitions.js";
import { patterns } from "./patterns.js";
import { shells } from "./shells.js";
import { templates } from "./templates.js";

/** Registers the tests of every fuzzer. The variable `SEED` picks other cases. */
export function fuzz({ seed, effort }) {
  const holds = checker({ seed: Number(process.env.SEED ?? seed), effort });
  for (const topic of [templates, shells, durations, partitions, patterns, cron, json, envFiles, backups])
    describe(topic.name, () => topic(holds));
}
