// Reads the limits and rates of pools from the store. A branch calls the same servers, so it gets production's.
import { PoolRules } from "../../core/pools/rules.js";
import { keyPatterns } from "../../core/records/store-keys.js";
import type { OnError } from "../../util/async/background.js";
import type { Records } from "./records.js";

export async function readPoolRules(records: Records): Promise<PoolRules> {
  const { pools, listGraphs } = records.production ?? records;
  const rules = new PoolRules();
  for (const { key, value } of await pools.list({ pattern: keyPatterns.pools }))
    rules.setLimit(key, value ?? undefined);
  for (const { key, value } of await listGraphs()) rules.setDeclared(key, value.pools);
  return rules;
}

/** Keeps `rules` current, until the returned function is called. */
export async function watchPoolRules(
  records: Records,
  rules: PoolRules,
  onChange: () => void,
  onError: OnError,
): Promise<() => void> {
  // A rename changes no store key, so the graphs are watched under their ids.
  const { pools, graphs } = (records.production ?? records).asStored();
  const watches = await Promise.all([
    pools.watch({ pattern: keyPatterns.pools, from: "current" }, (change) => {
      rules.setLimit(change.key, (change.op === "put" && change.value) || undefined);
      onChange();
    }),
    graphs.watch({ pattern: keyPatterns.graphs, from: "current" }, (change) => {
      if (rules.setDeclared(change.key, change.op === "put" ? change.value.pools : undefined)) onChange();
    }),
  ]);
  for (const { done } of watches) done.catch(onError);
  return () => {
    for (const watch of watches) watch.stop();
  };
}
