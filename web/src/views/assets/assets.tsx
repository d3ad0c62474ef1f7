import { Link } from "wouter";
import { paths, useListing } from "../../api/client.js";
import type { Api } from "../../api/types.js";
import { partitionLabel } from "../../format.js";
import { useParam, useSettled } from "../../hooks.js";
import { LabelFilter, Labels, useLabelFilter } from "../../parts/labels.js";
import { Empty } from "../../parts/loaded.js";
import { Badge, type State, StateIcon } from "../../parts/state.js";
import { type Column, Table } from "../../parts/table.js";
import { Ago, Heading, Search } from "../../parts/text.js";

type Asset = Api["AssetSummary"];

export const stateOfAsset = ({ failed_partition, skipped_partition, freshness, made_at, stale }: Asset): State =>
  failed_partition !== undefined
    ? "failed"
    : stale && freshness !== "late"
      ? "stale"
      : (freshness ?? (made_at ? "made" : skipped_partition ? "skipped" : "missing"));

export const stateOfCheck = ({ state, severity }: Asset["checks"][number]): State =>
  state === "failed" && severity === "warn" ? "warning" : state;

const worstFirst = ["failed", "warning", "pending", "marked", "skipped"] as const;

function Checks({ checks }: Asset) {
  const countOf = (state: State): number => checks.filter((check) => stateOfCheck(check) === state).length;
  const notRun = (["marked", "skipped"] as const).flatMap((state) =>
    countOf(state) > 0 ? `, ${countOf(state)} ${state}` : [],
  );
  return (
    checks.length > 0 && (
      <span className="inline">
        <StateIcon state={worstFirst.find((state) => countOf(state) > 0) ?? "passed"} />
        {countOf("passed")} of {checks.length} passed{notRun}
      </span>
    )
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
  { title: "State", cell: (asset) => <Badge state={stateOfAsset(asset)} /> },
  { title: "Graph", cell: ({ graph }) => <Link href={paths.graph(graph)}>{graph}</Link> },
  {
    title: "Partition",
    cell: ({ graph, partition, node }) =>
      partition && <Link href={paths.node({ graph, partition }, node)}>{partitionLabel(partition)}</Link>,
  },
  { title: "Made", cell: ({ made_at }) => made_at && <Ago at={made_at} /> },
  { title: "Checks", cell: (asset) => <Checks {...asset} /> },
];

export function Assets() {
  const [search, setSearch] = useParam("q");
  const q = useSettled(search);
  const { owner, tag } = useLabelFilter();
  const empty =
    q || owner || tag ? (
      <Empty title="No asset matches">
        The search looks at names, descriptions and graphs. Try fewer letters, or another owner or tag.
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
      <Table
        label="Assets"
        listing={useListing<Asset>("/assets", { q, owner, tag })}
        columns={columns}
        keyOf={({ asset }) => asset}
        empty={empty}
      />
    </>
  );
}
