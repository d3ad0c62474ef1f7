import { Link } from "wouter";
import { paths, send, useListing } from "../api/client.js";
import type { Api } from "../api/types.js";
import { number, plural, rangeLabel } from "../format.js";
import { Action, Confirm } from "../parts/confirm.js";
import { Empty } from "../parts/loaded.js";
import { Badge } from "../parts/state.js";
import { type Column, Table } from "../parts/table.js";
import { Heading, Time } from "../parts/text.js";

type Backfill = Api["Backfill"];

export function Progress({ total, complete, failed, cancelled, active, error }: Backfill) {
  const parts = [
    ["good", complete, "complete"],
    ["bad", failed, "failed"],
    ["stop", cancelled, "cancelled"],
    ["busy", active, "active"],
  ] as const;
  const told = parts.slice(1).flatMap(([, count, word]) => (count > 0 ? `${number(count)} ${word}` : []));
  return (
    <div className="progress">
      <div aria-hidden="true">
        {parts.map(([look, count]) => (
          <span key={look} data-look={look} style={{ width: `${(100 * count) / (total || 1)}%` }} />
        ))}
      </div>
      <small>{[`${number(complete)} of ${number(total)} complete`, ...told, error ?? []].flat().join(" · ")}</small>
    </div>
  );
}

function Cancel({ backfill, graph, state, active, total, complete, failed, cancelled }: Backfill) {
  return (
    <Action label="Cancel…" isOffered={state === "active"}>
      {(close) => (
        <Confirm
          title={`Cancel this backfill of ${graph}`}
          verb="Cancel the backfill"
          isDestructive
          close={close}
          perform={() => send(`/backfills/${backfill}/cancel`)}
        >
          <p>
            This stops {plural(active, "active run")}, and leaves{" "}
            {number(total - active - complete - failed - cancelled)} unstarted. What has been made stays.
          </p>
        </Confirm>
      )}
    </Action>
  );
}

const columns: Column<Backfill>[] = [
  {
    title: "Graph",
    cell: ({ graph, from, to }) => (
      <div className="named">
        <Link href={paths.graph(graph)}>{graph}</Link>
        <small>{rangeLabel(from, to)}</small>
      </div>
    ),
  },
  { title: "Progress", kind: "wide", cell: (backfill) => <Progress {...backfill} /> },
  { title: "Asked for", cell: ({ requested_at }) => <Time at={requested_at} /> },
  { title: "By", cell: ({ by }) => by },
  {
    title: "State",
    cell: (backfill) => (
      <div className="inline">
        <Badge state={backfill.state} />
        <Cancel {...backfill} />
      </div>
    ),
  },
];

export function Backfills() {
  const empty = <Empty title="No backfill yet">Open a graph, and drag over a range of its partitions.</Empty>;
  return (
    <>
      <Heading title="Backfills" />
      <Table
        label="Backfills"
        listing={useListing<Backfill>("/backfills")}
        columns={columns}
        keyOf={({ backfill }) => backfill}
        empty={empty}
      />
    </>
  );
}
