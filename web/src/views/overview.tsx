import { Link } from "wouter";
import { paths, useListing } from "../api/client.js";
import type { Api } from "../api/types.js";
import { partitionLabel, sentence, withLocalTimes } from "../format.js";
import { useParam, useSettled } from "../hooks.js";
import { LabelFilter, Labels, useLabelFilter } from "../parts/labels.js";
import { Empty, Loaded, More } from "../parts/loaded.js";
import { Badge, RunStrip, StateIcon } from "../parts/state.js";
import { type Column, Table } from "../parts/table.js";
import { Ago, Heading, RunLink, Search, Section, Time } from "../parts/text.js";

const kinds = {
  no_daemon: ["no daemon", "See capacity"],
  failed: ["failed", "See why"],
  stuck: ["stuck", "See why"],
  late: ["late", "See the asset"],
  missed: ["missed", "Backfill"],
  check: ["warning", "See the check"],
  approval: ["approval", "Review"],
  stale: ["stale", "See why"],
} as const;

function Concern({ kind, graph, partition, node, asset, message, since }: Api["Concern"]) {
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
        <p>{withLocalTimes(kind === "failed" ? message : sentence(message))}</p>
      </div>
      <span className="muted">{since && <Ago at={since} />}</span>
      <Link href={href} className="button">
        {kind === "failed" && !run ? "See the grid" : verb}
      </Link>
    </li>
  );
}

function Attention() {
  const concerns = useListing<Api["Concern"]>("/attention", { limit: 12 });
  return (
    <Loaded result={concerns}>
      {(items) =>
        items.length === 0 ? (
          <p className="panel all-well">
            <StateIcon state="fresh" /> Nothing has failed, and nothing is late, stuck or stale.
          </p>
        ) : (
          <div className="panel">
            <ul className="concerns">
              {items.map((concern) => (
                <Concern
                  key={[concern.kind, concern.graph, concern.partition, concern.node, concern.asset].join()}
                  {...concern}
                />
              ))}
            </ul>
            <More listing={concerns} />
          </div>
        )
      }
    </Loaded>
  );
}

export function NextFiring({ graph }: { readonly graph: Api["GraphSummary"] }) {
  if (graph.paused) return <Badge state="paused" />;
  if (graph.next_firing === undefined) {
    const how = graph.trigger ? "When its sources are made" : "On request";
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
    cell: ({ graph, latest }) =>
      latest && (
        <Link href={paths.run({ graph, ...latest })} className="inline">
          <StateIcon state={latest.state} />
          {latest.partition === "none" ? "" : `${partitionLabel(latest.partition)} `}
          <span className="muted">{latest.state}</span>
        </Link>
      ),
  },
  { title: "Next firing", cell: (graph) => <NextFiring graph={graph} /> },
];

export function Overview() {
  const [search, setSearch] = useParam("q");
  const q = useSettled(search);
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
