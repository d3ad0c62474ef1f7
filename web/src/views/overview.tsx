// The Overview: what needs attention, and the list of graphs.
import { Link } from "wouter";
import { paths, useListing } from "../api/client.js";
import type { Api } from "../api/types.js";
import { LabelFilter, Labels, useLabelFilter } from "../components/labels.js";
import { Empty, Loaded, More } from "../components/loaded.js";
import { Badge, RunStrip, StateIcon } from "../components/state.js";
import { type Column, Table } from "../components/table.js";
import { Ago, Heading, RunLink, Search, Section, Time } from "../components/text.js";
import { partitionLabel, plural } from "../format.js";
import { useDebounced, useParam } from "../hooks.js";
import { describeExamined } from "./assets/health.js";

const kinds = {
  no_daemon: ["no daemon", "See capacity"],
  failed: ["failed", "See why"],
  stuck: ["stuck", "See why"],
  late: ["late", "See the asset"],
  missed: ["missed", "Backfill"],
  cancelled: ["cancelled", "See the check"],
  check: ["warning", "See the check"],
  approval: ["approval", "Review"],
  stale: ["stale", "See why"],
} as const;

function Problem({ kind, graph, partition, partitions, node, asset, message, since }: Api["Concern"]) {
  const [state, verb] = kinds[kind];
  const run = graph !== undefined && partition !== undefined ? { graph, partition } : undefined;
  const elsewhere =
    asset === undefined
      ? graph === undefined
        ? "/capacity"
        : paths.graph(graph) + (kind === "missed" ? "?until=latest" : "")
      : paths.asset(asset);
  const href = run ? (node === undefined ? paths.run(run) : paths.node(run, node)) : elsewhere;
  return (
    <li>
      <Badge state={state} />
      <div>
        <strong>
          {run ? (
            <RunLink run={run} node={node} />
          ) : (
            <Link href={href}>{asset ?? graph ?? "Start freshet daemon"}</Link>
          )}
        </strong>
        {partitions && (
          <span className="muted">
            , the latest of {plural(partitions, `${kind === "check" ? "warned" : kind} partition`)}
          </span>
        )}
        <p>{message}</p>
      </div>
      <span className="muted">{since && <Ago at={since} />}</span>
      <Link href={href} className="button">
        {["failed", "stuck", "approval"].includes(kind) && !run ? "See the grid" : verb}
      </Link>
    </li>
  );
}

const namedMax = 5;

function PartlyExamined({ graphs }: { readonly graphs: NonNullable<Api["Concerns"]["partly_examined"]> }) {
  const named = graphs
    .slice(0, namedMax)
    .map(({ graph, runs, runs_for_staleness }) => `${graph}, ${describeExamined(runs, runs_for_staleness)}`);
  const rest =
    graphs.length > namedMax ? [`and the latest runs of ${plural(graphs.length - namedMax, "other graph")}`] : [];
  return graphs.length > 0 && <p className="muted footnote">Examined: {[...named, ...rest].join("; ")}.</p>;
}

function Attention() {
  const problems = useListing<Api["Concern"], Api["Concerns"]>("/attention", { limit: 12 });
  const partly = problems.first?.partly_examined ?? [];
  return (
    <>
      <Loaded result={problems}>
        {(items) =>
          items.length === 0 ? (
            <p className="panel all-well">
              <StateIcon state="fresh" /> {partly.length > 0 ? "In the runs that were examined, nothing" : "Nothing"}{" "}
              has failed, and nothing is late, stuck or stale.
            </p>
          ) : (
            <div className="panel">
              <ul className="concerns">
                {items.map((problem) => (
                  <Problem
                    key={[problem.kind, problem.graph, problem.partition, problem.node, problem.asset].join()}
                    {...problem}
                  />
                ))}
              </ul>
              <More listing={problems} />
            </div>
          )
        }
      </Loaded>
      <PartlyExamined graphs={partly} />
    </>
  );
}

const triggerLabels = {
  sources: "When its sources are ready",
  any_source: "When any of its sources is ready",
  keys: "For each new key",
};

export function NextTick({ graph }: { readonly graph: Api["GraphSummary"] }) {
  if (graph.paused) return <Badge state="paused" />;
  if (graph.next_firing === undefined) {
    const how = graph.trigger ? triggerLabels[graph.trigger] : "On request";
    return <span className="muted">{graph.definition === undefined ? "Not published" : how}</span>;
  }
  return (
    <span>
      <Time at={graph.next_firing} />{" "}
      <span className="muted">
        <Ago at={graph.next_firing} />
      </span>
    </span>
  );
}

const columns: Column<Api["GraphSummary"]>[] = [
  {
    title: "Graph",
    kind: "wide",
    cell: ({ graph, description, owner, tags }) => (
      <div className="named">
        <Link href={paths.graph(graph)}>{graph}</Link>
        <small>{description}</small>
        <Labels of={{ owner, tags }} list="/" />
      </div>
    ),
  },
  {
    title: "Recent runs",
    cell: ({ recent }) => (recent.length > 0 ? <RunStrip runs={recent} /> : <span className="muted">None yet</span>),
  },
  {
    title: "Latest",
    cell: ({ graph, latest, warned_partition }) => {
      if (!latest) return undefined;
      const [partition, state] = warned_partition
        ? [warned_partition, "warning" as const]
        : [latest.partition, latest.state];
      return (
        <Link href={paths.run({ graph, partition })} className="inline">
          <StateIcon state={state} />
          {partition === "none" ? "" : `${partitionLabel(partition)} `}
          <span className="muted">{state}</span>
        </Link>
      );
    },
  },
  { title: "Next tick", cell: (graph) => <NextTick graph={graph} /> },
];

export function Overview() {
  const [search, setSearch] = useParam("q");
  const q = useDebounced(search);
  const { owner, tag } = useLabelFilter();
  const graphs = useListing<Api["GraphSummary"]>("/graphs", { q, owner, tag });
  const isNew = q + owner + tag === "" && !graphs.isPlaceholderData && graphs.data?.length === 0;
  return (
    <>
      <Heading title="Overview" />
      {isNew ? (
        <Empty title="No graph yet">
          Publish one, and it appears here.
          <pre>{"freshet init sales\nfreshet publish sales/graph.toml"}</pre>
        </Empty>
      ) : (
        <>
          <Section title="Needs attention">
            <Attention />
          </Section>
          <Section
            title="Graphs"
            aside={
              <div className="actions">
                <LabelFilter />
                <Search label="Find a graph" value={search} change={setSearch} />
              </div>
            }
          >
            <Table
              label="Graphs"
              listing={graphs}
              columns={columns}
              keyOf={({ graph }) => graph}
              empty={<Empty title="No graph matches">Try fewer letters, or another owner or tag.</Empty>}
            />
          </Section>
        </>
      )}
    </>
  );
}
