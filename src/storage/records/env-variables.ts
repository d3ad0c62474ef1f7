// Records the names of the environment variables that published graphs depend on. Each process that runs tasks puts
// hashes of its values in its heartbeat, so that other processes can tell what a task would get there.

import type { Environment } from "../../core/platform.js";
import type { Hashes } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import { hashEnv } from "../../core/staleness/environment.js";
import type { Records } from "./records.js";

export async function recordVariables({ variables }: Records, names: readonly string[]): Promise<void> {
  if (names.length === 0) return;
  await variables.modify(storeKeys.variables, (stored) => {
    const all = [...new Set([...(stored?.names ?? []), ...names])].sort();
    return all.length === stored?.names.length ? undefined : { names: all };
  });
}

export async function hashRecordedVariables({ variables }: Records, env: Environment): Promise<Hashes> {
  return hashEnv((await variables.read(storeKeys.variables))?.names ?? [], env) ?? {};
}
