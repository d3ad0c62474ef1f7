// The list of backfills.
import { Link } from "wouter";
import { useChange } from "../api/change.js";
import { paths, useListing } from "../api/client.js";
import type { Api } from "../api/types.js";
import { number, partitionLabel, plural, rangeLabel } from "../format.js";
import { Action, type Closable, Confirm, Preview } from "../parts/confirm.js";
import { Affected, useCancel } from "../parts/effect.js";
import { Empty } from "../parts/loaded.js";
import { Badge } from "../parts/state.js";
import { type Column, Table } from "../parts/table.js";
import { modeOf, Terms } from "../parts/terms.js";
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
      <Terms of={backfill} notes={[modeOf(backfill)]} />
      <Preview of={change}>
        {({ stopped, unstarted }) => (
          <>
            <p>
              This stops {plural(stopped.length, "active run")}, and leaves {number(unstarted)} unstarted. What has been
              made stays.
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
  { title: "Makes", cell: (backfill) => <Terms of={backfill} notes={[modeOf(backfill)]} /> },
  { title: "Progress", kind: "wide", cell: (backfill) => <Progress {...backfill} /> },
  { title: "Asked for", cell: ({ requested_at }) => <Time at={requested_at} /> },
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
