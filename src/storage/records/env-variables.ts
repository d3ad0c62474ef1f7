// Records the names of the environment variables that published graphs depend on. Each process that runs tasks puts
// hashes of its values in its heartbeat, so that other processes can tell what a task would get there.

import type { Environment } from "../../core/platform.js";
import type { Hashes } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { hashEnv } from "../../core/staleness/environment.js";
import type { Records } from "./records.js";

export async function recordVariables({ variables }: Records, names: readonly string[]): Promise<void> {
  for (let isListed = names.length === 0; !isListed; ) {
    const stored = await variables.get(storeKeys.variables);
    const all = [...new Set([...(stored?.value.names ?? []), ...names])].sort();
    isListed =
      all.length === stored?.value.names.length ||
      (await variables.update(storeKeys.variables, { names: all }, stored?.revision ?? 0)) !== "conflict";
  }
}

export async function hashRecordedVariables({ variables }: Records, env: Environment): Promise<Hashes> {
  return hashEnv((await variables.get(storeKeys.variables))?.value.names ?? [], env) ?? {};
}
