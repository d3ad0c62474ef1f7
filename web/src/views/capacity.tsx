import { useListing } from "../api/client.js";
import type { Api } from "../api/types.js";
import { number } from "../format.js";
import { Empty } from "../parts/loaded.js";
import { Badge } from "../parts/state.js";
import { type Column, Table } from "../parts/table.js";
import { Heading, Section, Time } from "../parts/text.js";

function Use({ pool, running, slots, limit = slots }: Api["Pool"]) {
  const room = Math.min(slots, limit);
  if (slots === 0) {
    return (
      <span>
        No process serves it. Start one with <code>--pool {pool}=1</code>.
      </span>
    );
  }
  return (
    <div className="progress">
      <div aria-hidden="true">
        <span data-look="busy" style={{ width: `${Math.min(100, (100 * running) / room)}%` }} />
      </div>
      <small>
        {number(running)} of {number(room)} in use
      </small>
    </div>
  );
}

const poolColumns: Column<Api["Pool"]>[] = [
  { title: "Pool", cell: ({ pool }) => <strong>{pool}</strong> },
  { title: "Running", kind: "wide", cell: (pool) => <Use {...pool} /> },
  { title: "Queued", kind: "number", cell: ({ pending }) => number(pending) },
  { title: "Waiting", kind: "number", cell: ({ scheduled }) => number(scheduled) },
  { title: "Slots", kind: "number", cell: ({ slots }) => number(slots) },
  { title: "Limit", kind: "number", cell: ({ limit }) => (limit === undefined ? "none" : number(limit)) },
];

const slotsOf = ({ concurrency, pools = {} }: Api["Worker"]): string =>
  [
    concurrency ? `${concurrency} in each pool` : [],
    Object.entries(pools).map(([pool, count]) => `${count} in ${pool}`),
  ]
    .flat()
    .join(", ") || "none";

const workerColumns: Column<Api["Worker"]>[] = [
  {
    title: "Process",
    cell: ({ role, host, pid }) => (
      <div className="named">
        <strong>{role}</strong>
        <small>
          {pid} on {host}
        </small>
      </div>
    ),
  },
  { title: "State", cell: ({ state }) => <Badge state={state} /> },
  { title: "Slots", kind: "wide", cell: slotsOf },
  { title: "Running", kind: "number", cell: ({ running }) => number(running) },
  { title: "Started", cell: ({ started_at }) => <Time at={started_at} /> },
];

export function Capacity() {
  const noPool = <Empty title="No pool yet">A pool appears once a published graph names it.</Empty>;
  const noWorker = (
    <Empty title="No process is at work on this store">
      Nothing is scheduled or made until you start one.
      <pre>freshet daemon</pre>
    </Empty>
  );
  return (
    <>
      <Heading title="Capacity" />
      <Section title="Pools">
        <Table
          label="Pools"
          listing={useListing<Api["Pool"]>("/pools")}
          columns={poolColumns}
          keyOf={({ pool }) => pool}
          empty={noPool}
        />
      </Section>
      <Section title="Workers">
        <Table
          label="Workers"
          listing={useListing<Api["Worker"]>("/workers")}
          columns={workerColumns}
          keyOf={({ id }) => id}
          empty={noWorker}
        />
      </Section>
    </>
  );
}
