import { useContext, useState } from "react";
import { paths, send, useApi } from "../../api/client.js";
import type { Api, RunName } from "../../api/types.js";
import { number, partitionLabel, plural } from "../../format.js";
import { SessionContext } from "../../hooks.js";
import { type Closable, Confirm, Preview, useDryRun } from "../../parts/confirm.js";
import { Names } from "../../parts/text.js";
import { useVarsForm, varsAfterMove } from "../../parts/vars.js";
import type { NodeProps } from "./tabs.js";

const planShown = 12;

const runLabel = ({ graph, partition }: RunName): string =>
  partition === "none" ? graph : `${graph} ${partitionLabel(partition)}`;

function Affected({ title, names }: { readonly title: string; readonly names: readonly string[] }) {
  return (
    names.length > 0 && (
      <div>
        <h3>{title}</h3>
        <Names names={names} />
      </div>
    )
  );
}

function Effect({ marked, remade, unblocked }: Api["Effect"]) {
  return (
    <>
      <Affected title="Recorded as succeeded, without running" names={marked} />
      <Affected title="Runs again" names={remade} />
      <Affected title="Can then go on" names={unblocked} />
    </>
  );
}

function Unpublished({ run }: Pick<NodeProps, "run">) {
  return (
    !run.published &&
    !run.served && (
      <p className="banner">
        This graph is not published, so a daemon may not take the run up. It then waits for <code>freshet run</code>{" "}
        with its file.
      </p>
    )
  );
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

function JsonField({
  label,
  value,
  change,
}: {
  readonly label: string;
  readonly value: string;
  readonly change: (text: string) => void;
}) {
  return (
    <label className="field">
      {label}
      <textarea
        rows={2}
        spellCheck={false}
        value={value}
        aria-invalid={!isJson(value)}
        onChange={({ target }) => change(target.value)}
      />
      {!isJson(value) && <small role="alert">That is not JSON. Text needs its quotes, as in "done".</small>}
    </label>
  );
}

export function RerunDialog({ run, node, close }: NodeProps & Closable) {
  const isReplaced = run.published !== undefined && run.published !== run.definition;
  const [latest, setLatest] = useState(isReplaced);
  const path = `${paths.node(run, node.node)}/rerun`;
  const graph = useApi<"Graph">(paths.graph(run.graph)).data;
  const form = useVarsForm(latest ? varsAfterMove(graph?.vars, run) : run.vars);
  const body = { latest, vars: form.vars };
  const effect = useDryRun<Api["Effect"]>(path, body);
  return (
    <Confirm
      title={`Rerun ${node.node} in ${runLabel(run)}`}
      verb="Rerun"
      isReady={effect.isSuccess && form.isReady}
      close={close}
      perform={() => send(path, body)}
    >
      <Unpublished run={run} />
      {isReplaced && (
        <label>
          <input type="checkbox" checked={latest} onChange={({ target }) => setLatest(target.checked)} /> Use the
          published definition, which is not this run's
        </label>
      )}
      {node.once && node.state === "succeeded" && (
        <p className="banner">This node is meant to run once, and has. A rerun repeats what it did.</p>
      )}
      {form.fields}
      <Preview of={effect}>{(data) => <Effect {...data} />}</Preview>
    </Confirm>
  );
}

export function MarkDialog({ run, node, close }: NodeProps & Closable) {
  const [output, setOutput] = useState("null");
  const path = `${paths.node(run, node.node)}/mark`;
  const effect = useDryRun<Api["Effect"]>(path, {});
  return (
    <Confirm
      title={`Mark ${node.node} in ${runLabel(run)}`}
      verb="Mark as succeeded"
      isReady={effect.isSuccess && isJson(output)}
      close={close}
      perform={() => send(path, `{"output":${output}}`)}
    >
      <Unpublished run={run} />
      <JsonField label="The output that its dependents get" value={output} change={setOutput} />
      <Preview of={effect}>{(data) => <Effect {...data} />}</Preview>
    </Confirm>
  );
}

export function ApproveDialog({ run, node, close }: NodeProps & Closable) {
  const by = useContext(SessionContext)?.name;
  const [value, setValue] = useState(JSON.stringify({ approved: true, by: by ?? "the page" }));
  const [{ state, key } = { state: "", key: "" }] = useState(node.approval);
  const after = new Set([node.node]);
  for (const name of after) for (const each of run.nodes) if (each.upstreams.includes(name)) after.add(each.node);
  const path = `/state/${encodeURIComponent(state)}/${encodeURIComponent(key)}`;
  return (
    <Confirm
      title={`Approve ${node.node} in ${runLabel(run)}`}
      verb="Approve"
      isReady={isJson(value)}
      close={close}
      perform={() => send(path, value, "PUT")}
    >
      <p>
        This writes <code>{key}</code> in <code>{state}</code>, and wakes every run that waits for that key.
      </p>
      <JsonField label="The value, which becomes the node's output" value={value} change={setValue} />
      <div className="preview">
        <Effect marked={[]} remade={[]} unblocked={[...after]} />
      </div>
    </Confirm>
  );
}

export function CancelDialog({ run, close }: Closable & { readonly run: Api["Run"] }) {
  const open = run.nodes.filter(({ state }) => state === "ready" || state === "waiting");
  const names = (isRunning: boolean): string[] =>
    open.filter(({ instance }) => (instance === "running") === isRunning).map(({ node }) => node);
  return (
    <Confirm
      title={`Cancel ${runLabel(run)}`}
      verb="Cancel the run"
      isDestructive
      close={close}
      perform={() => send(`${paths.run(run)}/cancel`)}
    >
      <div className="preview">
        <Affected title="Stopped now" names={names(true)} />
        <Affected title="Not started" names={names(false)} />
        <p>What has succeeded stays.</p>
      </div>
    </Confirm>
  );
}

export function UpdateDialog({ run, close }: Closable & { readonly run: RunName }) {
  const graph = useApi<"Graph">(paths.graph(run.graph)).data;
  // It need not exist yet.
  const existing = useApi<"Run">(paths.run(run));
  const { fields, vars, isReady } = useVarsForm(existing.isFetched ? varsAfterMove(graph?.vars, existing.data) : {});
  const plan = useApi<"Plan">(`${paths.run(run)}/plan`, { vars: vars && JSON.stringify(vars) });
  const count = plan.isSuccess && plan.isFetchedAfterMount && isReady ? plan.data.items.length : 0;
  return (
    <Confirm
      title={`Bring ${runLabel(run)} up to date`}
      verb={count > 0 ? `Make ${plural(count, "node")}` : "Make them"}
      isReady={count > 0}
      close={close}
      perform={() => send(paths.run(run), { stale: true, vars })}
    >
      {fields}
      <Preview of={plan}>
        {({ items }) =>
          items.length === 0 ? (
            <p>Every node is up to date. To make one again all the same, open the run and rerun it.</p>
          ) : (
            <ul className="plan">
              {items.slice(0, planShown).map(({ node, reason }) => (
                <li key={node}>
                  <strong>{node}</strong> <span className="muted">{reason}</span>
                </li>
              ))}
              {items.length > planShown && <li className="muted">and {number(items.length - planShown)} more</li>}
            </ul>
          )
        }
      </Preview>
    </Confirm>
  );
}
