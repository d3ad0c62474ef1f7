import type { AssetSource } from "../../core/graph/graph.js";
import { startsOnSources, triggeringSources } from "../../core/graph/sources.js";
import type { Table } from "../../core/graph/table.js";
import { limits } from "../../core/limits.js";
import { quote } from "../../util/text.js";
import type { GraphHeader } from "./graph.js";
import { readName } from "./names.js";
import type { UnlinkedNode } from "./node.js";

export interface UnlinkedSource {
  readonly source: AssetSource;
  readonly table: Table;
}

function checkOwnPast(table: Table, { asset, offset }: AssetSource, { partitioning, start }: GraphHeader): void {
  const own = `${quote(asset)} is produced by this graph`;
  if (offset >= 0 || partitioning.kind === "none") {
    table.report(
      ["asset"],
      `${own}, so only an earlier partition of it can be a source`,
      "add offset = -1; for this partition, consume the asset itself",
    );
  } else if (start === undefined) {
    table.report(
      ["asset"],
      `${own}, so each partition would wait for the one before it, for ever`,
      'add start = "2026-01-01" to [graph], to say which is the first',
    );
  }
}

export function readSource(table: Table, header: GraphHeader, drafts: readonly UnlinkedNode[]): UnlinkedSource {
  const asset = readName(table.require("asset", 'add asset = "orders"'), "asset", "The asset to read.") ?? "";
  const name = readName(table, "name", "The name that nodes consume. Default: the asset's name.") ?? asset;
  const source = {
    name,
    id: name,
    asset,
    isOwn: drafts.some(({ node }) => node.assets.includes(asset)),
    isLatest: table.boolean("latest", "Reads the asset's newest partition.") ?? false,
    isAll: table.boolean("all", "Reads every partition that has been made.") ?? false,
    isPartial: table.boolean("partial", "Reads those partitions of the range that have been made.") ?? false,
    isOptional: table.boolean("optional", "Makes the source null if it has not come within its timeout.") ?? false,
    last: table.integer("last", 1, limits.window, "Reads this many partitions, as an array."),
    offset: table.integer("offset", -limits.window, limits.window, "With -1, reads one partition earlier.") ?? 0,
    timeout: table.duration("timeout", "How long consumers wait for the source before they fail or go on."),
  };
  table.finish();
  if (asset.length > limits.assetNameBytes) {
    table.report(["asset"], `the asset's name is longer than the limit of ${limits.assetNameBytes} bytes`);
  }
  const step = ["last", "offset"].find((key) => table.has(key));
  const modes = { latest: source.isLatest, all: source.isAll, partial: source.isPartial };
  const [mode, other = mode === "partial" ? undefined : step] = Object.entries(modes).flatMap(([key, isSet]) =>
    isSet ? key : [],
  );
  if (mode && (other || source.isOwn)) {
    const [what, hint] = other
      ? [quote(other), "keep one"]
      : ["an asset of this graph", "for its previous partition, write offset = -1"];
    table.refuse([mode], `${quote(mode)} does not go with ${what}`, hint);
  } else if (source.isOwn) checkOwnPast(table, source, header);
  else if (source.isPartial && header.partitioning.kind === "none") {
    const hint = 'add partition = "monthly" to [graph], or write all = true for every partition';
    table.report(["partial"], '"partial" needs a time partition', hint);
  } else if (step && header.partitioning.kind === "none") {
    table.report([step], `${quote(step)} needs a time partition`, 'add partition = "daily" to [graph]');
  }
  return { source, table };
}

/** Checks `trigger`, `refresh` and `debounce`, which all need sources. */
export function checkTrigger(
  table: Table,
  { trigger, refresh, debounce, schedule, partitioning, keying }: GraphHeader,
  sources: readonly AssetSource[],
): void {
  const hint = (): string => "add a [[source]] table";
  if (startsOnSources({ trigger }) && triggeringSources({ trigger, sources, partitioning }).length === 0) {
    const other = sources.find(({ isOwn }) => !isOwn);
    const without = other ? `, without "${other.isAll ? "all" : "latest"}"` : "";
    table.report(["trigger"], `"trigger" needs a source from another graph${without}`, hint);
  }
  const isMistyped = !trigger && table.has("trigger");
  if (debounce && !refresh && !isMistyped && !startsOnSources({ trigger }))
    table.report(["debounce"], '"debounce" delays a refresh or a trigger, and there is neither', "add refresh = true");
  const hasList = keying !== undefined && "from" in keying;
  if (trigger === "keys" && !hasList && !table.has("keys_from"))
    table.report(["trigger"], '"trigger" has no list of keys to follow', 'add keys_from = "the_asset_that_lists_them"');
  if (refresh && sources.length === 0 && !hasList) table.report(["refresh"], '"refresh" needs a source', hint);
  if (trigger && schedule) {
    table.report(
      ["trigger"],
      'it has both "trigger" and "schedule"',
      trigger === "keys"
        ? "give the schedule to the graph that lists the keys"
        : "keep one; a scheduled run waits for its sources too",
    );
  }
}
