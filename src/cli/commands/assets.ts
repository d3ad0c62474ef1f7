import { relativesOf } from "../../control/assets.js";
import { Health } from "../../control/health.js";
import { gistOf } from "../../model/cause.js";
import { UserError } from "../../model/errors.js";
import { hasLabels, type LabelFilter } from "../../model/graph.js";
import { forKey, keyOf, shownPartition } from "../../model/keyed.js";
import { runLabel } from "../../model/keys.js";
import type { AssetHealth, AssetState, CheckHealth } from "../../model/statuses.js";
import { clauses, didYouMean, plural, quote, someOf } from "../../model/text.js";
import { drawAssets } from "../mermaid.js";
import { type Exit, type StoreOptions, withStore } from "../session.js";
import { type Column, printReport } from "../table.js";
import { oneLine, type Style, terminal } from "../terminal.js";

type Direction = "upstream" | "downstream";
type Assets = ReadonlyMap<string, AssetHealth>;

/** The deepest indentation in a lineage tree. Deeper levels are printed at this margin too. */
const levelsMax = 20;
const freshnessStyles = { fresh: "green", late: "red" } as const;
const stateStyles: Partial<Record<AssetState, Style>> = {
  failed: "red",
  blocked: "red",
  late: "red",
  warning: "yellow",
  stale: "yellow",
  cancelled: "yellow",
  fresh: "green",
  made: "green",
};

function checksStyle({ checks }: AssetHealth): Style | undefined {
  const failed = checks.filter(({ state }) => state === "failed");
  return failed.some(({ severity }) => severity === "error") ? "red" : failed.length > 0 ? "yellow" : undefined;
}

function checksCell({ checks }: AssetHealth): string {
  const words = checks.map(({ state, severity }) => (state === "failed" && severity === "warn" ? "warned" : state));
  return [...new Set(words)].map((word) => `${words.filter((each) => each === word).length} ${word}`).join(", ");
}

const andOthers = (count: number | undefined, noun: string): string =>
  count && count > 1 ? ` and ${plural(count - 1, `other ${noun}`)}` : "";

/** Names the partitions that a check's state refers to. Returns "" for the newest partition of a graph without keys. */
function placeOf({ state, newest_state, partition, keys, failed_partitions }: CheckHealth): string {
  const key = keyOf(partition ?? "");
  const isEarlier = state !== newest_state || (failed_partitions ?? 0) > (keys ?? 1);
  if (partition !== undefined && (isEarlier || (key !== undefined && !keys)))
    return ` in ${shownPartition(partition)}${andOthers(failed_partitions, "partition")}`;
  return key === undefined ? (keys ? ` for ${plural(keys, "key")}` : "") : forKey(key) + andOthers(keys, "key");
}

function checkLines(status: CheckHealth): string[] {
  const { check, severity, warn_on, state, error, holds_up } = status;
  const kind = severity === "warn" && warn_on !== undefined ? `warn on exit status ${warn_on}` : severity;
  return [
    `check ${check} (${kind}): ${state}${placeOf(status)}${error ? `: ${oneLine(gistOf(error))}` : ""}`,
    ...(holds_up ? [`  it holds up ${someOf(holds_up, 20)}`] : []),
  ];
}

/** Describes the latest partition if it produced no data because it failed, was cancelled or was skipped. */
function latestOf({
  partition,
  failed_partition,
  cancelled_partition,
  skipped_partition,
}: AssetHealth): string | undefined {
  const latest = failed_partition ?? cancelled_partition ?? skipped_partition;
  const ending = failed_partition ? "failed" : cancelled_partition ? "cancelled" : "skipped";
  return latest && `${latest === partition ? "then" : shownPartition(latest)} ${ending}`;
}

/** Formats an asset's state with the partition that causes it, unless another column names that partition. */
function stateCell(asset: AssetHealth): string {
  const { state, checks, blocked_by, stale_partition, failed_partition, earlier_failed_partition } = asset;
  const failed = (severity: string) => checks.find((check) => check.state === "failed" && check.severity === severity);
  const places: Partial<Record<AssetState, string | undefined>> = {
    failed: failed_partition ?? earlier_failed_partition ?? failed("error")?.partition,
    warning: failed("warn")?.partition,
    stale: stale_partition,
    cancelled: checks.find((check) => check.state === "cancelled")?.partition,
  };
  if (state === "blocked" && blocked_by) return `blocked by ${blocked_by.node} of ${runLabel(blocked_by)}`;
  const place = places[state];
  return place === undefined || place === "none" ? state : `${state} (${shownPartition(place)})`;
}

/** Prints how many runs were examined, so that the reader does not assume that older runs have no problems. */
function noteReach(assets: readonly AssetHealth[]): void {
  const cut = new Map(
    assets
      .filter((each) => each.runs_examined_for_staleness !== undefined || each.runs_examined)
      .map((each) => [each.graph, each]),
  );
  const told = Array.from(
    cut.values(),
    ({ graph, runs_examined, runs_examined_for_staleness: forStaleness }) =>
      `${graph} (failures in ${runs_examined ?? "all"}, staleness in ${forStaleness ?? "all"})`,
  );
  if (told.length > 0) terminal.note(`only the latest runs were examined of ${someOf(told, 8)}`);
}

const columns: Column<AssetHealth>[] = [
  { title: "ASSET", cell: (row) => row.asset },
  { title: "GRAPH", cell: (row) => row.graph },
  {
    title: "NEWEST",
    cell: (row) => `${shownPartition(row.partition ?? "-")}${latestOf(row) ? ` (${latestOf(row)})` : ""}`,
    style: ({ failed_partition }) => (failed_partition ? "red" : undefined),
  },
  { title: "MADE", cell: (row) => row.made_at },
  {
    title: "FRESHNESS",
    cell: ({ freshness, worst_key }) => (freshness === "late" ? `late${forKey(worst_key)}` : freshness),
    style: ({ freshness }) => freshness && freshnessStyles[freshness],
  },
  { title: "CHECKS", cell: checksCell, style: checksStyle },
  { title: "STATE", cell: stateCell, style: ({ state }) => stateStyles[state] },
  { title: "MADE FROM", cell: (row) => someOf(row.upstream) },
];

/** Yields the upstream or downstream assets with their depth, depth first. A repeated asset is not expanded again. */
function* lineage(
  assets: Assets,
  from: AssetHealth,
  direction: Direction,
): Generator<{ name: string; level: number; isRepeat: boolean }> {
  const seen = new Set([from.asset]);
  const stack = from[direction].map((name) => ({ name, level: 1 })).reverse();
  for (let next = stack.pop(); next; next = stack.pop()) {
    const { name, level } = next;
    const isRepeat = seen.has(name);
    seen.add(name);
    yield { name, level, isRepeat };
    for (const further of isRepeat ? [] : [...(assets.get(name)?.[direction] ?? [])].reverse())
      stack.push({ name: further, level: level + 1 });
  }
}

function printOne(assets: Assets, status: AssetHealth): void {
  const { paint } = terminal;
  const { asset, graph, node, description, partition, made_at, freshness, fresh_until, fresh_within } = status;
  const { blocked_by, stale, failed_partitions: failures = 0 } = status;
  const when = freshness === "late" ? "since" : "until";
  const fresh =
    freshness &&
    `${paint(freshnessStyles[freshness], freshness)} ${when} ${fresh_until}${forKey(status.worst_key)}; a new partition is expected within ${fresh_within}`;
  const lines = [
    description && oneLine(description),
    status.owner && `owner: ${oneLine(status.owner)}`,
    status.tags && `tags: ${status.tags.join(", ")}`,
    clauses(`newest: ${partition ? `${shownPartition(partition)}, made ${made_at}` : "none yet"}`, latestOf(status)),
    fresh && `freshness: ${fresh}`,
    `state: ${stateCell(status)}`,
    failures > 1 && `failed: ${plural(failures, "partition")}`,
    blocked_by && status.state !== "blocked" && `blocked: by ${blocked_by.node} of ${runLabel(blocked_by)}`,
    stale &&
      `stale: ${shownPartition(status.stale_partition ?? "")}${andOthers(status.stale_partitions, "partition")}: ${oneLine(stale)}`,
    ...status.checks.flatMap(checkLines),
  ];
  terminal.print([`${paint("bold", asset)}: made by ${node} of ${graph}`, ...lines.filter(Boolean)].join("\n  "));
  for (const [direction, title] of [
    ["upstream", "made from"],
    ["downstream", "used by"],
  ] as const) {
    if (status[direction].length > 0) terminal.print(`${title}:`);
    for (const { name, level, isRepeat } of lineage(assets, status, direction)) {
      const other = assets.get(name);
      const facts =
        name === asset
          ? ["an earlier partition"]
          : isRepeat
            ? ["as above"]
            : other
              ? [other.graph, other.partition && shownPartition(other.partition), other.state !== "made" && other.state]
              : ["no graph makes it"];
      terminal.print(
        `${"  ".repeat(Math.min(level, levelsMax))}${name}  ${paint("dim", facts.filter(Boolean).join(", "))}`,
      );
    }
  }
}

export function assetsCommand(
  name: string | undefined,
  options: StoreOptions & LabelFilter & { mermaid?: boolean },
): Promise<Exit> {
  return withStore(options, false, async (control) => {
    const health = await Health.of(control);
    const wanted = health.assets((node) => name !== undefined || hasLabels(node, options));
    if (name !== undefined && !wanted.includes(name)) {
      const others = wanted.length > 0 && `it has ${someOf(wanted, 8)}`;
      throw new UserError(clauses(`the store has no asset ${quote(name)}`, didYouMean(name, wanted) ?? others));
    }
    const related = name === undefined ? undefined : new Set(relativesOf(health.catalogue, name).flat());
    const all = await health.judge(
      wanted.filter((asset) => related?.has(asset) ?? true),
      !options.mermaid,
    );
    const assets = new Map(all.map((status) => [status.asset, status]));
    const asked = name === undefined ? undefined : assets.get(name);
    const along = (from: AssetHealth, direction: Direction): string[] => [
      ...new Set(Array.from(lineage(assets, from, direction), (step) => step.name)),
    ];
    const [ancestors, descendants] = asked ? [along(asked, "upstream"), along(asked, "downstream")] : [];
    if (options.mermaid) {
      const names = new Set(
        asked
          ? [asked.asset, ...(ancestors ?? []), ...(descendants ?? [])]
          : all.flatMap(({ asset, upstream }) => [asset, ...upstream]),
      );
      terminal.print(
        drawAssets(
          all.filter(({ asset }) => names.has(asset)),
          [...names].filter((each) => !assets.has(each)),
        ),
      );
    } else if (!asked) printReport(options, columns, all);
    else if (options.json) terminal.json({ ...asked, ancestors, descendants });
    else printOne(assets, asked);
    if (!options.mermaid && !options.json) noteReach(asked ? [asked] : all);
    return 0;
  });
}
