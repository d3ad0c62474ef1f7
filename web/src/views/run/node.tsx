// The panel of the selected node: its state, the reason for it, its actions and its tabs.

import { Link } from "wouter";
import { paths, useApi } from "../../api/client.js";
import type { Api } from "../../api/types.js";
import { Action } from "../../components/confirm.js";
import { Labels } from "../../components/labels.js";
import { Loaded } from "../../components/loaded.js";
import { Badge, stateOfNode } from "../../components/state.js";
import { Ago, Links, RunLink, Tabs } from "../../components/text.js";
import { partitionLabel } from "../../format.js";
import { useParam } from "../../hooks.js";
import { localReason } from "../../reasons.js";
import { Log } from "../log/log.js";
import { ApproveDialog, MarkDialog, RejectDialog, RerunDialog } from "./dialogs.js";
import { Attempts, Members, type NodeProps, Output } from "./tabs.js";

function Why({ node, state, gist, causes, mend, accept, last_good }: Api["Why"]) {
  return (
    <div className="why">
      <p>
        <strong>{node}</strong> {localReason(gist)}
      </p>
      {last_good && (
        <p>
          Its last good result, <code>{last_good.task_id}</code>, was made <Ago at={last_good.terminated_at} />.
        </p>
      )}
      {causes.map((cause) => (
        <p key={[cause.graph, cause.partition, cause.node].join()} className="cause">
          {state === "stale" ? "The cause is " : "Because "}
          <RunLink run={cause} node={cause.node} />
          {state === "stale" ? "" : ` ${localReason(cause.gist)}`}
        </p>
      ))}
      {mend.length > 0 && (
        <div className="muted">
          To fix it from a terminal:
          {/* Each command gets its own line, which copying preserves. */}
          {mend.map((command) => (
            <div key={command}>
              <code>{command}</code>
            </div>
          ))}
        </div>
      )}
      {accept && (
        <p className="muted">
          If the code change does not affect the result, accept it instead: <code>{accept}</code>
        </p>
      )}
    </div>
  );
}

export function NodePanel(props: NodeProps) {
  const { run, node } = props;
  const why = useApi<"Why">(
    paths.node(run, node.node),
    {},
    node.instance === "running" ? { refetchInterval: 2000 } : {},
  );
  const [tab, setTab] = useParam("tab");
  const tabs = node.mapped ? ["log", "members", "output", "attempts"] : ["log", "output", "attempts"];
  const chosen = tabs.includes(tab) ? tab : "log";
  const state = stateOfNode(node);
  const hasEnded =
    ["succeeded", "failed", "cancelled"].includes(node.state) ||
    state === "cancelled" ||
    node.skip_reason !== undefined;
  const assets = node.assets ?? (node.asset ? [node.asset] : []);
  const isDone = node.state === "succeeded" || node.state === "skipped";
  return (
    <section className="panel node-panel" aria-label={`Node ${node.node}`}>
      <div className="node-head">
        <h2>{node.node}</h2>
        <Badge state={state} />
        <div className="facts">
          {node.description && <span>{node.description}</span>}
          {assets.length > 0 && (
            <span>
              Produces <Links names={assets} hrefOf={paths.asset} />
            </span>
          )}
          {node.once && <span>Runs once</span>}
          {node.batch && node.batch.size > 1 && (
            <span>
              Batch of {node.batch.size}, from{" "}
              <Link href={paths.node({ graph: run.graph, partition: node.batch.first }, node.node)}>
                {partitionLabel(node.batch.first)}
              </Link>{" "}
              to {partitionLabel(node.batch.last)}
            </span>
          )}
          <span>{node.pools ? `Pools ${node.pools.join(", ")}` : `Pool ${node.pool}`}</span>
          <Labels of={node} list="/" />
        </div>
        <div className="actions">
          <Action label="Mark…" isOffered={node.state !== "succeeded" && state !== "running"}>
            {(close) => <MarkDialog {...props} close={close} />}
          </Action>
          <Action label="Rerun…" isPrimary={!isDone} isOffered={hasEnded}>
            {(close) => <RerunDialog {...props} close={close} />}
          </Action>
          <Action label="Reject…" isOffered={node.approval !== undefined}>
            {(close) => <RejectDialog {...props} close={close} />}
          </Action>
          <Action label="Approve…" isPrimary isOffered={node.approval !== undefined && run.published !== undefined}>
            {(close) => <ApproveDialog {...props} close={close} />}
          </Action>
        </div>
      </div>
      <Loaded result={why}>{(data) => <Why {...data} />}</Loaded>
      {node.approval && !run.published && (
        <p className="muted">
          This graph is not published, so approve it from a terminal:{" "}
          <code>{`freshet state put ${node.approval.state} ${node.approval.key} true`}</code>
        </p>
      )}
      <Tabs label="About the node" tabs={tabs} chosen={chosen} choose={(next) => setTab(next === "log" ? "" : next)} />
      {chosen === "log" && <Log {...props} />}
      {chosen === "members" && <Members {...props} />}
      {chosen === "output" && <Output {...props} />}
      {chosen === "attempts" && <Attempts {...props} />}
    </section>
  );
}
