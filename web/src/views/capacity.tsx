// The Capacity view: pools, tasks and workers.
import { Link } from "wouter";
import { paths, useListing, withQuery } from "../api/client.js";
import type { Api } from "../api/types.js";
import { Empty } from "../components/loaded.js";
import { Badge, stateOfTask } from "../components/state.js";
import { type Column, Table } from "../components/table.js";
import { Heading, RunLink, Section, Time } from "../components/text.js";
import { number, sentence } from "../format.js";
import { useParam } from "../hooks.js";
import { localReason } from "../reasons.js";

function PoolUsage({ pool, running, slots, limit = slots }: Api["Pool"]) {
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
  {
    title: "Pool",
    cell: ({ pool }) => (
      <Link href={withQuery("/capacity", { pool })}>
        <strong>{pool}</strong>
      </Link>
    ),
  },
  { title: "Running", kind: "wide", cell: (pool) => <PoolUsage {...pool} /> },
  { title: "Queued", kind: "number", cell: ({ pending }) => number(pending) },
  { title: "Waiting", kind: "number", cell: ({ scheduled }) => number(scheduled) },
  { title: "Slots", kind: "number", cell: ({ slots }) => number(slots) },
  { title: "Limit", kind: "number", cell: ({ limit }) => (limit === undefined ? "none" : number(limit)) },
  { title: "Rate", kind: "number", cell: ({ rate }) => rate ?? "none" },
];

function TaskLink({ graph, partition, node, member, count }: Api["Task"]) {
  const run = { graph, partition };
  return (
    <span>
      <RunLink run={run} node={node} />
      {(member !== undefined || count > 1) && " · "}
      {member !== undefined && <Link href={withQuery(paths.node(run, node), { member })}>member {member}</Link>}
      {count > 1 && <span className="muted">{number(count)} members</span>}
    </span>
  );
}

function Wait({ waits_for = "", behind = [] }: Api["Task"]) {
  return (
    <div className="named">
      <span>{localReason(waits_for)}</span>
      {behind.length > 0 && (
        <small className="behind">
          Behind {behind.flatMap((run, at) => [at > 0 && ", ", <RunLink key={run.partition} run={run} />])}
        </small>
      )}
    </div>
  );
}

const taskColumns: Column<Api["Task"]>[] = [
  { title: "Task", cell: (task) => <TaskLink {...task} /> },
  { title: "Pool", cell: ({ pool, pools }) => pools?.join(", ") ?? pool },
];

const waitingColumns: Column<Api["Task"]>[] = [
  ...taskColumns,
  { title: "State", cell: ({ state }) => <Badge state={stateOfTask(state)} /> },
  { title: "Waits for", kind: "wide", cell: (task) => <Wait {...task} /> },
];

const runningColumns: Column<Api["Task"]>[] = [
  ...taskColumns,
  { title: "Attempt", kind: "number", cell: ({ attempts }) => attempts },
  { title: "Since", kind: "wide", cell: ({ since }) => since && <Time at={since} /> },
];

function Tasks({ state }: { readonly state: "waiting" | "running" }) {
  const [pool] = useParam("pool");
  const where = pool && ` in ${pool}`;
  return (
    <Section title={`${sentence(state)} tasks${where}`} aside={pool && <Link href="/capacity">All pools</Link>}>
      <Table
        label={`${sentence(state)} tasks`}
        listing={useListing<Api["Task"]>("/tasks", { state, pool, limit: 20 })}
        columns={state === "waiting" ? waitingColumns : runningColumns}
        keyOf={({ task_id, member }) => `${task_id} ${member}`}
        empty={<p className="muted">No task is {state + where}.</p>}
      />
    </Section>
  );
}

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
    <Empty title="No daemon or worker is running">
      Nothing is scheduled or run until you start one, unless a schedule starts it with <code>--once</code>.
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
      <Tasks state="waiting" />
      <Tasks state="running" />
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
