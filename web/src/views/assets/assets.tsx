// The list of assets.
import { Link } from "wouter";
import { timeOf } from "../../../../src/core/partitions/partition-keys.js";
import { paths, useListing } from "../../api/client.js";
import type { Api } from "../../api/types.js";
import { LabelFilter, Labels, useLabelFilter } from "../../components/labels.js";
import { Empty } from "../../components/loaded.js";
import { Badge, type State, StateIcon } from "../../components/state.js";
import { type Column, Table } from "../../components/table.js";
import { Ago, Heading, Search } from "../../components/text.js";
import { number, partitionLabel, timeLabel } from "../../format.js";
import { useDebounced, useParam } from "../../hooks.js";

import { partitionOfState, stateOfCheck } from "./health.js";

type Asset = Api["AssetSummary"];

const worstFirst = ["failed", "warning", "cancelled", "pending", "marked", "skipped"] as const;

function Checks({ checks }: Asset) {
  const countOf = (state: State): number => checks.filter((check) => stateOfCheck(check) === state).length;
  const others = worstFirst.flatMap((state) =>
    countOf(state) > 0 ? `, ${countOf(state)} ${state === "warning" ? "warned" : state}` : [],
  );
  return (
    checks.length > 0 && (
      <span className="inline">
        <StateIcon state={worstFirst.find((state) => countOf(state) > 0) ?? "passed"} />
        {countOf("passed")} of {checks.length} passed{others}
      </span>
    )
  );
}

/** Shows the partition that explains the asset's state. */
function Partition(asset: Asset) {
  const found = partitionOfState(asset);
  if (!found) return undefined;
  const { count = 1, ...location } = found;
  return (
    <>
      <Link href={paths.node(location, location.node)}>{partitionLabel(location.partition)}</Link>
      {count > 1 && <span className="muted"> and {number(count - 1)} more</span>}
      {asset.state === "blocked" && <span className="muted"> by {location.node}</span>}
    </>
  );
}

/** Shows when the newest data was materialized, which may be for another partition than the row's. */
function Materialized(asset: Asset) {
  const { made_at, partition } = asset;
  if (!made_at || !partition) return undefined;
  const isOther = timeOf(partitionOfState(asset)?.partition ?? partition) !== timeOf(partition);
  return (
    <>
      <Ago at={made_at} />
      {isOther && <span className="muted"> for {timeLabel(partition)}</span>}
    </>
  );
}

const columns: Column<Asset>[] = [
  {
    title: "Asset",
    kind: "wide",
    cell: ({ asset, description, owner, tags }) => (
      <div className="named">
        <Link href={paths.asset(asset)}>{asset}</Link>
        <small>{description}</small>
        <Labels of={{ owner, tags }} list="/assets" />
      </div>
    ),
  },
  { title: "State", cell: (asset) => <Badge state={asset.state} /> },
  { title: "Graph", cell: ({ graph }) => <Link href={paths.graph(graph)}>{graph}</Link> },
  {
    title: "Partition",
    cell: (asset) => <Partition {...asset} />,
  },
  { title: "Materialized", cell: (asset) => <Materialized {...asset} /> },
  { title: "Checks", cell: (asset) => <Checks {...asset} /> },
];

export function Assets() {
  const [search, setSearch] = useParam("q");
  const q = useDebounced(search);
  const { owner, tag } = useLabelFilter();
  const listing = useListing<Asset>("/assets", { q, owner, tag });
  const isPartly = listing.data?.some(
    (asset) => (asset.runs_examined ?? asset.runs_examined_for_staleness) !== undefined,
  );
  const empty =
    q || owner || tag ? (
      <Empty title="No asset matches">
        The search covers names, descriptions and graphs. Try fewer letters, or another owner or tag.
      </Empty>
    ) : (
      <Empty title="No asset yet">
        Give a node <code>produces</code>, or use <code>.asset()</code> in a script, and publish its graph.
      </Empty>
    );
  return (
    <>
      <Heading title="Assets">
        <LabelFilter />
        <Search label="Find an asset" value={search} change={setSearch} />
      </Heading>
      <Table label="Assets" listing={listing} columns={columns} keyOf={({ asset }) => asset} empty={empty} />
      {isPartly && (
        <p className="muted footnote">
          If a graph has many runs, only the latest are examined. An asset's page says how many.
        </p>
      )}
    </>
  );
}
