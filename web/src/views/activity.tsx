// The Activity view, which lists who requested what.
import type { ReactNode } from "react";
import { Link } from "wouter";
import { paths, useListing } from "../api/client.js";
import type { Api } from "../api/types.js";
import { Empty } from "../components/loaded.js";
import { modeOf, RequestOptions } from "../components/request-options.js";
import { StateIcon } from "../components/state.js";
import { type Column, Table } from "../components/table.js";
import { Heading, RunLink, Time } from "../components/text.js";
import { listed, partitionLabel, rangeLabel, sentence } from "../format.js";

type Entry = Api["Request"];

const verbs: Readonly<Record<string, string>> = {
  put_state: "Write a State key",
  limit: "Limit a pool",
  remake: "Run",
};

function subjectOf({
  graph,
  partitions = [],
  from,
  to,
  node,
  state,
  key,
  pool,
  limit,
  token,
  ...request
}: Entry["request"]): ReactNode {
  if (graph === undefined)
    return token ?? (pool === undefined ? `${key} in ${state}` : `${pool}: ${limit ?? "no limit"}`);
  const partition = request.partition ?? (partitions.length === 1 ? partitions[0] : from === to ? from : undefined);
  if (partition !== undefined) return <RunLink run={{ graph, partition }} node={node} />;
  const range =
    from !== undefined && to !== undefined
      ? rangeLabel(from, to)
      : partitions.length > 0 && listed(partitions.map(partitionLabel));
  return <Link href={paths.graph(graph)}>{[graph, range, node].filter(Boolean).join(" / ")}</Link>;
}

function notesOf(request: Entry["request"]): (string | false | undefined)[] {
  const { kind, graph, from, stale, latest, state, key, value, reason } = request;
  return [
    kind.endsWith("backfill") ? from !== undefined && modeOf(request) : stale && "Whatever is not up to date",
    latest && "From the published definition",
    graph !== undefined && key !== undefined && `${key} in ${state}`,
    value,
    reason,
  ];
}

function outcomeOf({ kind, reason, partitions }: Entry["outcome"]): ReactNode {
  if (kind === "unchanged" || partitions?.length === 0) return <span className="muted">Nothing to change</span>;
  return (
    <span className="inline">
      <StateIcon state={kind === "refused" ? "cancelled" : "succeeded"} />
      {kind === "refused" ? `Refused: ${reason}` : "Done"}
    </span>
  );
}

const columns: Column<Entry>[] = [
  { title: "When", cell: ({ handled_at }) => <Time at={handled_at} /> },
  { title: "Who", cell: ({ by }) => by },
  {
    title: "Request",
    cell: ({ request }) => <strong>{verbs[request.kind] ?? sentence(request.kind.replace("_", " a "))}</strong>,
  },
  {
    title: "Target",
    cell: ({ request }) => (
      <>
        {subjectOf(request)}
        <RequestOptions of={request} notes={notesOf(request)} />
      </>
    ),
  },
  { title: "Outcome", kind: "wide", cell: ({ outcome }) => outcomeOf(outcome) },
];

export function Activity() {
  const empty = (
    <Empty title="No requests yet">
      Each publish, start, rerun, cancel, mark, approval and backfill is listed here, with who requested it.
    </Empty>
  );
  return (
    <>
      <Heading title="Activity" below="Who did what, from the web UI, the API or a terminal." />
      <Table
        label="Requests"
        listing={useListing<Entry>("/requests", { limit: 50 })}
        columns={columns}
        keyOf={({ id }) => id}
        empty={empty}
      />
    </>
  );
}
