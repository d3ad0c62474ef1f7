// The dialogs that rerun, mark, approve or reject a node, and the one that cancels a run.
import { useContext, useState } from "react";
import { useChange } from "../../api/change.js";
import { paths, useApi } from "../../api/client.js";
import type { Api, RunName } from "../../api/types.js";
import { type Closable, Confirm, Preview } from "../../components/confirm.js";
import { Affected, Downstream, LeftOut, NoDaemonBanner, Tasks, useCancel } from "../../components/effect.js";
import { useVarsForm } from "../../components/vars.js";
import { runLabel } from "../../format.js";
import { SessionContext } from "../../hooks.js";
import type { NodeProps } from "./tabs.js";

function Effect(effect: Api["Effect"]) {
  return (
    <>
      <Tasks {...effect} />
      <LeftOut {...effect} />
      <Downstream {...effect} />
    </>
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
  const graph = useApi<"Graph">(paths.graph(run.graph)).data;
  const form = useVarsForm(latest ? graph?.vars : run.vars);
  const change = useChange<Api["Effect"]>(`${paths.node(run, node.node)}/rerun`, { latest, vars: form.vars });
  return (
    <Confirm
      title={`Rerun ${node.node} in ${runLabel(run)}`}
      verb="Rerun"
      change={change}
      isReady={form.isReady}
      close={close}
    >
      <NoDaemonBanner change={change} isPublished={run.published !== undefined} />
      {isReplaced && (
        <label>
          <input type="checkbox" checked={latest} onChange={({ target }) => setLatest(target.checked)} /> Use the
          published definition, which differs from this run's
        </label>
      )}
      {node.once && node.state === "succeeded" && (
        <p className="banner">This node is set to run once, and has already run. A rerun repeats its side effects.</p>
      )}
      {form.fields(change)}
      <Preview of={change}>{(effect) => <Effect {...effect} />}</Preview>
    </Confirm>
  );
}

export function MarkDialog({ run, node, close }: NodeProps & Closable) {
  const [output, setOutput] = useState("null");
  const change = useChange<Api["Effect"]>(`${paths.node(run, node.node)}/mark`);
  return (
    <Confirm
      title={`Mark ${node.node} in ${runLabel(run)}`}
      verb="Mark as succeeded"
      change={change}
      isReady={isJson(output)}
      close={close}
      perform={() => change.perform({ written: { output } })}
    >
      <NoDaemonBanner change={change} isPublished={run.published !== undefined} />
      {node.state === "succeeded" && (
        <p className="banner">This node has succeeded meanwhile. A mark would replace its output.</p>
      )}
      <JsonField label="The output that its dependents get" value={output} change={setOutput} />
      <Preview of={change}>{(effect) => <Effect {...effect} />}</Preview>
    </Confirm>
  );
}

export function ApproveDialog({ run, node, close }: NodeProps & Closable) {
  const by = useContext(SessionContext)?.name;
  const [value, setValue] = useState(JSON.stringify({ approved: true, by: by ?? "the web UI" }));
  const change = useChange<Api["VerdictEffect"]>(`${paths.node(run, node.node)}/approve`);
  return (
    <Confirm
      title={`Approve ${node.node} in ${runLabel(run)}`}
      verb="Approve"
      change={change}
      isReady={isJson(value)}
      close={close}
      perform={() => change.perform({ written: { value } })}
    >
      <NoDaemonBanner change={change} />
      <JsonField label="The value, which becomes the node's output" value={value} change={setValue} />
      <Preview of={change}>
        {(effect) => (
          <>
            <p>
              This writes <code>{effect.key}</code> in <code>{effect.state}</code>, and {node.node} succeeds.
            </p>
            <Effect {...effect} />
            <Affected
              title="These runs wait for the same State key, and will continue too"
              names={effect.other_runs.map(runLabel)}
            />
          </>
        )}
      </Preview>
    </Confirm>
  );
}

export function RejectDialog({ run, node, close }: NodeProps & Closable) {
  const [reason, setReason] = useState("");
  const change = useChange<Api["VerdictEffect"]>(`${paths.node(run, node.node)}/reject`);
  return (
    <Confirm
      title={`Reject ${node.node} in ${runLabel(run)}`}
      verb="Reject"
      isDestructive
      change={change}
      close={close}
      perform={() => change.perform({ written: { reason: JSON.stringify(reason) } })}
    >
      <NoDaemonBanner change={change} isPublished={run.published !== undefined} />
      <label className="field">
        The reason, which goes into the node's error
        <input autoComplete="off" maxLength={500} value={reason} onChange={({ target }) => setReason(target.value)} />
      </label>
      <Preview of={change}>
        {({ unblocked, remade, waiting, downstream }) => (
          <>
            <p>The node fails in this run, and its State key stays unset. A rerun asks for approval again.</p>
            <Affected title="Will run" names={[...unblocked, ...remade]} />
            <Affected title="Will not run" names={waiting.map((each) => each.node)} />
            <Downstream downstream={downstream} />
          </>
        )}
      </Preview>
    </Confirm>
  );
}

export function CancelDialog({ run, close }: Closable & { readonly run: RunName }) {
  const change = useChange<Api["CancelEffect"]>(`${paths.run(run)}/cancel`);
  const { perform, choice } = useCancel(change);
  return (
    <Confirm
      title={`Cancel ${runLabel(run)}`}
      verb="Cancel the run"
      isDestructive
      change={change}
      close={close}
      perform={perform}
    >
      <Preview of={change}>
        {({ stopped, unstarted, waiting }) => (
          <>
            <Affected title="Stopped now" names={stopped} />
            <Affected title="Stops waiting" names={waiting} />
            <Affected title="Not started" names={unstarted.filter((name) => !waiting.includes(name))} />
            <p>
              Nodes that have succeeded keep their results. A rerun that has not started is undone, unless its inputs
              have changed.
            </p>
          </>
        )}
      </Preview>
      {choice}
    </Confirm>
  );
}
