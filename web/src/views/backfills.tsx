// The list of backfills.
import { Link } from "wouter";
import { useChange } from "../api/change.js";
import { paths, useListing } from "../api/client.js";
import type { Api } from "../api/types.js";
import { Action, type Closable, Confirm, Preview } from "../components/confirm.js";
import { Affected, useCancel } from "../components/effect.js";
import { Empty } from "../components/loaded.js";
import { modeOf, RequestOptions } from "../components/request-options.js";
import { Badge } from "../components/state.js";
import { type Column, Table } from "../components/table.js";
import { Heading, Time } from "../components/text.js";
import { number, partitionLabel, plural, rangeLabel } from "../format.js";

type Backfill = Api["Backfill"];

export function Progress({ total, complete, failed, cancelled, active, error }: Backfill) {
  const parts = [
    ["good", complete, "complete"],
    ["bad", failed, "failed"],
    ["stop", cancelled, "cancelled"],
    ["busy", active, "active"],
  ] as const;
  const counts = parts.slice(1).flatMap(([, count, word]) => (count > 0 ? `${number(count)} ${word}` : []));
  return (
    <div className="progress">
      <div aria-hidden="true">
        {parts.map(([look, count]) => (
          <span key={look} data-look={look} style={{ width: `${(100 * count) / (total || 1)}%` }} />
        ))}
      </div>
      <small>{[`${number(complete)} of ${number(total)} complete`, ...counts, error ?? []].flat().join(" · ")}</small>
    </div>
  );
}

function CancelDialog({ backfill, close }: Closable & { readonly backfill: Backfill }) {
  const change = useChange<Api["BackfillCancelEffect"]>(`/backfills/${backfill.backfill}/cancel`);
  const { perform, choice } = useCancel(change);
  return (
    <Confirm
      title={`Cancel the backfill of ${backfill.graph}, ${rangeLabel(backfill.from, backfill.to)}`}
      verb="Cancel the backfill"
      isDestructive
      change={change}
      close={close}
      perform={perform}
    >
      <RequestOptions of={backfill} notes={[modeOf(backfill)]} />
      <Preview of={change}>
        {({ stopped, unstarted }) => (
          <>
            <p>
              This stops {plural(stopped.length, "active run")}, and leaves {number(unstarted)} unstarted. Existing
              results are kept.
            </p>
            <Affected title="Stopped now" names={stopped.map(partitionLabel)} />
          </>
        )}
      </Preview>
      {choice}
    </Confirm>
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
  { title: "Scope", cell: (backfill) => <RequestOptions of={backfill} notes={[modeOf(backfill)]} /> },
  { title: "Progress", kind: "wide", cell: (backfill) => <Progress {...backfill} /> },
  { title: "Requested", cell: ({ requested_at }) => <Time at={requested_at} /> },
  { title: "By", cell: ({ by }) => by },
  {
    title: "State",
    cell: (backfill) => (
      <div className="inline">
        <Badge state={backfill.state} />
        <Action label="Cancel…" isOffered={backfill.state === "active"}>
          {(close) => <CancelDialog backfill={backfill} close={close} />}
        </Action>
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
