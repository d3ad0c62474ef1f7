import { useRef } from "react";
import { Redirect, useSearch } from "wouter";
import { partitionKeyOf } from "../../../../src/core/partitions/partition-keys.js";
import { ApiError, paths, useApi, withQuery } from "../../api/client.js";
import type { Api, RunName } from "../../api/types.js";
import { Action } from "../../components/confirm.js";
import { Empty, Loaded } from "../../components/loaded.js";
import { Badge, stateOfNode } from "../../components/state.js";
import { Heading, Tabs, Time } from "../../components/text.js";
import { VarValues } from "../../components/vars.js";
import { Drawing, type DrawingNode } from "../../drawing/drawing.js";
import { duration, number, partitionLabel, plural } from "../../format.js";
import { useParam } from "../../hooks.js";
import { drawnUpstreams, sourcesOf } from "../graph/graph.js";
import { AcceptDialog } from "./accept.js";
import { useDefaultNode } from "./default-node.js";
import { CancelDialog } from "./dialogs.js";
import { NodePanel } from "./node.js";
import { Timeline } from "./timeline.js";
import { UpdateDialog } from "./update.js";

type Detail = Api["Run"];

function drawn(node: Api["RunNode"], href: string): DrawingNode {
  const { members, duration_ms } = node;
  const state = stateOfNode(node);
  const progress = members && state === "running" ? `${number(members.ended)}/${number(members.total)}` : undefined;
  const took = duration_ms === undefined || state === "running" ? undefined : duration(duration_ms);
  const note =
    state === "succeeded"
      ? [node.marked ? "marked" : (took ?? state), members && `×${number(members.total)}`, node.once && "once"]
      : [state, state !== "skipped" && (progress ?? took)];
  return {
    id: node.node,
    upstreams: drawnUpstreams(node),
    label: node.node,
    note: note.filter(Boolean).join(" · "),
    href,
    state,
  };
}

function Facts({
  requested_at,
  settled_at,
  partial,
  definition,
  published,
  node_count,
  nodes,
  vars,
  given_vars,
  item,
}: Detail) {
  const stale = nodes.filter((node) => node.stale).length;
  return (
    <>
      <span>
        Started <Time at={requested_at} />
      </span>
      {settled_at && (
        <span>
          Ended <Time at={settled_at} />
        </span>
      )}
      <span>
        {plural(node_count, "node")}
        {stale > 0 && `, ${number(stale)} stale`}
        {node_count > nodes.length && `, of which the first ${number(nodes.length)} are shown`}
      </span>
      {partial && <span>A partial run</span>}
      <span>
        Definition <code>{definition.slice(0, 12)}</code>
        {published && published !== definition && ", since replaced"}
      </span>
      <VarValues vars={vars} given={given_vars} />
      {item && (
        <ul className="vars" aria-label="Item">
          <li>
            <code title={item}>{`item = ${item}`}</code>
          </li>
        </ul>
      )}
    </>
  );
}

function Body({ run, chosen }: { readonly run: Detail; readonly chosen: string | undefined }) {
  const [view, setView] = useParam("view");
  const fallback = useDefaultNode(run.nodes);
  const [[sort], [q]] = [useParam("sort"), useParam("q")];
  const selected = chosen ?? fallback;
  const node = run.nodes.find((each) => each.node === selected);
  const hrefOf = (name: string): string =>
    withQuery(paths.node(run, name), view === "timeline" ? { view, sort, q } : {});
  if (run.state === "expired") {
    return (
      <Empty title="This run has expired">
        It ended as {run.ended_as}, and retention has removed its records. Starting it again creates a new run.
      </Empty>
    );
  }
  return (
    <>
      {run.served === false && (
        <p className="banner" role="status">
          <strong>No process is working on this run.</strong> It continues when a daemon starts, with or without{" "}
          <code>--once</code>. If it was never published, run its file again.
        </p>
      )}
      <div className="views">
        <Tabs
          label="View"
          tabs={["graph", "timeline"]}
          chosen={view === "timeline" ? view : "graph"}
          choose={(tab) => setView(tab === "graph" ? "" : tab)}
        />
        {view === "timeline" ? (
          <Timeline run={run} selected={selected} hrefOf={hrefOf} />
        ) : (
          <Drawing
            label="The run's nodes"
            selected={selected}
            nodes={[...run.nodes.map((each) => drawn(each, hrefOf(each.node))), ...sourcesOf(run.nodes)]}
          />
        )}
      </div>
      {node ? (
        <NodePanel key={node.node} run={run} node={node} />
      ) : (
        <Empty title={`This run has no node ${selected}`}>
          If the node was added later, bring the run up to date to run it.
        </Empty>
      )}
    </>
  );
}

export function Run({ name, node }: { readonly name: RunName; readonly node: string | undefined }) {
  const result = useApi<"Run">(paths.run(name));
  const search = useSearch();
  const { data: run } = result;
  // A reload clears the error while it runs, which would make "Start…" vanish under the pointer.
  const lastError = useRef(result.error);
  if (!result.isFetching) lastError.current = result.error;
  const error = lastError.current;
  const key = partitionKeyOf(name.partition);
  const isAbsent = error instanceof ApiError && error.status === 404;
  const graph = useApi<"Graph">(paths.graph(name.graph), { limit: 1 }, { enabled: isAbsent && key === undefined }).data;
  // A time without a partition key means the runs of all keys.
  if (isAbsent && key === undefined && graph?.keyed)
    return (
      <Redirect
        replace
        to={withQuery(paths.graph(name.graph), { until: graph.partition === "none" ? "" : name.partition })}
      />
    );
  // Events name a run by its canonical partition, so redirect from `latest` or a date with dashes.
  if (run && run.partition !== name.partition)
    return <Redirect replace to={(node ? paths.node(run, node) : paths.run(run)) + (search && `?${search}`)} />;
  const isMissing = isAbsent && /^there is no run|has no run yet/.test(error.message);
  const isBehind = run?.published && run.state !== "active" && (run.state !== "complete" || run.behind || run.vars);
  return (
    <>
      <Heading
        title={name.partition === "none" ? "Run" : partitionLabel(name.partition)}
        above={[
          ["/", "Graphs"],
          [withQuery(paths.graph(name.graph), { key }), name.graph],
        ]}
        beside={run && <Badge state={run.state} />}
        below={run && <Facts {...run} />}
      >
        <Action
          label={
            isMissing ? "Start…" : run?.state === "complete" && !run.behind ? "Change variables…" : "Bring up to date…"
          }
          isPrimary={isMissing}
          isOffered={Boolean(isMissing || isBehind)}
        >
          {(close) => <UpdateDialog run={name} close={close} />}
        </Action>
        <Action label="Accept…" isOffered={Boolean(run?.nodes.some(({ acceptable }) => acceptable))}>
          {(close) => <AcceptDialog run={name} isDated={/^\d/.test(name.partition)} close={close} />}
        </Action>
        <Action label="Cancel the run…" isOffered={run?.state === "active"}>
          {(close) => run && <CancelDialog run={run} close={close} />}
        </Action>
      </Heading>
      {isMissing ? (
        <Empty title="This partition has no run">
          An operator can start one here. A schedule or a backfill may also start it.
        </Empty>
      ) : (
        <Loaded result={result}>{(data) => <Body run={data} chosen={node} />}</Loaded>
      )}
    </>
  );
}
