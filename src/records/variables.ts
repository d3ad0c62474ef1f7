// Records the names of the environment variables that published graphs depend on. Each process that runs tasks puts
// hashes of its values in its heartbeat, so that other processes can tell what a task would get there.
import { hashEnv } from "../model/environment.js";
import { keys } from "../model/keys.js";
import type { Hashes } from "../model/records.js";
import type { Environment } from "../model/world.js";
import type { Records } from "./records.js";

export async function listVariables({ variables }: Records, names: readonly string[]): Promise<void> {
  for (let isListed = names.length === 0; !isListed; ) {
    const stored = await variables.get(keys.variables);
    const all = [...new Set([...(stored?.value.names ?? []), ...names])].sort();
    isListed =
      all.length === stored?.value.names.length ||
      (await variables.update(keys.variables, { names: all }, stored?.revision ?? 0)) !== "conflict";
  }
}

export async function hashListedVariables({ variables }: Records, env: Environment): Promise<Hashes> {
  return hashEnv((await variables.get(keys.variables))?.value.names ?? [], env) ?? {};
}
