// Helpers that describe an asset's health.
import type { Api, RunName } from "../../api/types.js";
import type { State } from "../../components/state.js";
import { plural } from "../../format.js";

type Asset = Api["AssetSummary"];

export const stateOfCheck = ({ state, severity }: Asset["checks"][number]): State =>
  state === "failed" && severity === "warn" ? "warning" : state;

interface NodeLocation extends RunName {
  readonly node: string;
  /** How many partitions are in that state. */
  readonly count?: number;
}

/** Returns the node and partition that explain an asset's state, or else those of its newest data. */
export function partitionOfState(asset: Asset): NodeLocation | undefined {
  const { graph, state } = asset;
  const at = (partition: string | undefined, count?: number, node = asset.node): NodeLocation | undefined =>
    partition === undefined ? undefined : { graph, partition, node, count };
  const check = asset.checks.find((each) => stateOfCheck(each) === state);
  const ofCheck = check && at(check.partition ?? asset.partition, check.failed_partitions, check.check);
  const locations: Partial<Record<Asset["state"], NodeLocation | undefined>> = {
    failed: at(asset.failed_partition ?? asset.earlier_failed_partition, asset.failed_partitions) ?? ofCheck,
    blocked: asset.blocked_by,
    warning: ofCheck,
    stale: at(asset.stale_partition, asset.stale_partitions),
    cancelled: at(asset.cancelled_partition) ?? ofCheck,
    skipped: at(asset.skipped_partition),
  };
  return locations[state] ?? at(asset.partition);
}

/** Describes how many of a graph's runs were examined. An undefined count means all. */
export function describeExamined(runs: number | undefined, forStaleness: number | undefined): string {
  const some = (count: number | undefined): string =>
    count === undefined ? "all runs" : `the last ${plural(count, "run")}`;
  return runs === forStaleness ? some(runs) : `${some(runs)} for failures and ${some(forStaleness)} for staleness`;
}
