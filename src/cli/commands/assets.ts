import { assetStatuses } from "../../control/assets.js";
import { UserError } from "../../model/errors.js";
import { hasLabels, type LabelFilter } from "../../model/graph.js";
import { forKey, keyOf, shownPartition } from "../../model/keyed.js";
import type { AssetStatus, CheckStatus } from "../../model/statuses.js";
import { clauses, didYouMean, plural, quote, someOf } from "../../model/text.js";
import { drawAssets } from "../mermaid.js";
import { type Exit, type StoreOptions, withStore } from "../session.js";
import { type Column, printReport } from "../table.js";
import { oneLine, type Style, terminal } from "../terminal.js";

type Direction = "upstream" | "downstream";
type Assets = ReadonlyMap<string, AssetStatus>;

/** Deeper levels are drawn at this one's margin. */
const levelsMax = 20;
const freshnessStyles = { fresh: "green", late: "red" } as const;

function checksStyle({ checks }: AssetStatus): Style | undefined {
  const failed = checks.filter(({ state }) => state === "failed");
  return failed.some(({ severity }) => severity === "error") ? "red" : failed.length > 0 ? "yellow" : undefined;
}

function checksCell({ checks }: AssetStatus): string {
  const words = checks.map(({ state, severity }) => (state === "failed" && severity === "warn" ? "warned" : state));
  return [...new Set(words)].map((word) => `${words.filter((each) => each === word).length} ${word}`).join(", ");
}

function checkLine({ check, severity, state, error, partition, keys }: CheckStatus): string {
  const key = keyOf(partition ?? "");
  const others =
    keys && (key === undefined ? ` for ${plural(keys, "key")}` : keys > 1 && ` and ${plural(keys - 1, "other key")}`);
  return `check ${check} (${severity}): ${state}${forKey(key)}${others || ""}${error ? `: ${oneLine(error)}` : ""}`;
}

/** What became of the latest partition, if it gave no data. */
function latestOf({ partition, failed_partition, skipped_partition }: AssetStatus): string | undefined {
  const latest = failed_partition ?? skipped_partition;
  return (
    latest && `${latest === partition ? "then" : shownPartition(latest)} ${failed_partition ? "failed" : "skipped"}`
  );
}

const columns: Column<AssetStatus>[] = [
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
  { title: "MADE FROM", cell: (row) => someOf(row.upstream) },
];

/** Each asset that lies in one direction, with how far away it is, depth first. One that came before is not followed again. */
function* lineage(
  assets: Assets,
  from: AssetStatus,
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

function printOne(assets: Assets, status: AssetStatus): void {
  const { paint } = terminal;
  const { asset, graph, node, description, partition, made_at, freshness, fresh_until, fresh_within } = status;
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
    ...status.checks.map(checkLine),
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
              ? [other.graph, other.partition && shownPartition(other.partition), other.freshness]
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
    const all = await assetStatuses(control, (node) => name !== undefined || hasLabels(node, options));
    const assets = new Map(all.map((status) => [status.asset, status]));
    const asked = name === undefined ? undefined : assets.get(name);
    if (name !== undefined && !asked) {
      const others = all.length > 0 && `it has ${someOf([...assets.keys()], 8)}`;
      throw new UserError(clauses(`the store has no asset ${quote(name)}`, didYouMean(name, assets.keys()) ?? others));
    }
    const along = (from: AssetStatus, direction: Direction): string[] => [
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
    return 0;
  });
}
