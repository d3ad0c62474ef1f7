// The dialog that starts a backfill.
import { useState } from "react";
import { useChange } from "../../api/change.js";
import { paths } from "../../api/client.js";
import type { Api } from "../../api/types.js";
import { type Closable, Confirm, Preview } from "../../components/confirm.js";
import { NoDaemonBanner } from "../../components/effect.js";
import { RangeFields } from "../../components/range.js";
import { Names } from "../../components/text.js";
import { useVarsForm, VarGroups } from "../../components/vars.js";
import { partitionLabel, plural } from "../../format.js";
import { useDebounced } from "../../hooks.js";
import { useKeyPicker } from "./key-picker.js";

export interface Range {
  readonly from: string;
  readonly to: string;
  /** The partition keys. An empty list means all. */
  readonly keys: readonly string[];
}

const modes = [
  ["Whatever is not up to date", "Missing, failed and stale nodes", { stale: true, failed: true }],
  ["Missing and failed", "Stale results are kept", { failed: true }],
  ["Missing only", "Partitions that have no run", {}],
  ["Everything", "Every node reruns, with its side effects, unless it is set to run once", { all: true }],
] as const;

const actions = {
  start: "Start",
  finish: "Finish",
  retry: "Retry what failed or was cancelled in",
  update: "Bring up to date",
  remake: "Rerun",
};

function Work({
  total,
  key_count: keys,
  warning,
  left,
  left_failed,
  work,
  var_groups,
  under_way,
}: Api["BackfillPlan"]) {
  const hint = left_failed > 0 && ` It does not retry ${plural(left_failed, "failed run")}.`;
  if (under_way) return <p>The same backfill is already under way, as {under_way}.</p>;
  if (total === 0)
    return <p>{warning ?? `There is nothing to run in this range.${hint || ""} Choose another range or mode.`}</p>;
  return (
    <>
      <p>
        <strong>{plural(total, "run")}</strong> will start
        {keys !== undefined && ` for ${plural(keys, "key")}`}
        {left > 0 && `, and ${plural(left, "partition")} will be left alone`}.{hint}
        {total > work.length && ` These are the first ${work.length}:`}
      </p>
      {Object.entries(actions).map(([action, label]) => {
        const names = work.filter((each) => each.action === action).map(({ partition }) => partitionLabel(partition));
        return (
          names.length > 0 && (
            <div key={action}>
              <h3>{label}</h3>
              <Names names={names} most={14} />
            </div>
          )
        );
      })}
      <VarGroups groups={var_groups} />
      <p className="muted">
        Each run uses the definition that is published when it starts, so nodes that you publish meanwhile run too.
        Downstream runs that wait for these, or that have a trigger or a refresh, will also run.
      </p>
    </>
  );
}

export function BackfillDialog({
  graph,
  range,
  close,
}: Closable & { readonly graph: Api["Graph"]; readonly range: Range }) {
  const [typed, setTyped] = useState({ from: partitionLabel(range.from), to: partitionLabel(range.to) });
  const [mode, setMode] = useState<(typeof modes)[number]>(modes[0]);
  const picker = useKeyPicker(graph, range.keys);
  const form = useVarsForm(graph.vars);
  const debounced = useDebounced(typed, 300);
  const body = { from: debounced.from.trim(), to: debounced.to.trim(), ...mode[2], vars: form.vars, keys: picker.keys };
  const change = useChange<Api["BackfillPlan"]>(`${paths.graph(graph.graph)}/backfills`, body, picker.isReady);
  const plan = change.effect;
  const total = plan && !plan.under_way && debounced === typed && form.isReady ? plan.total : 0;
  return (
    <Confirm
      title={`Backfill ${graph.graph}`}
      verb={total > 0 ? `Start ${plural(total, "run")}` : "Start the runs"}
      isReady={total > 0}
      close={close}
      change={change}
    >
      <NoDaemonBanner change={change} />
      <RangeFields typed={typed} change={setTyped} />
      {picker.fields}
      {form.fields(change)}
      <fieldset className="choices" aria-label="What to run">
        {modes.map((each) => (
          <label key={each[0]}>
            <input type="radio" name="mode" checked={each === mode} onChange={() => setMode(each)} />
            {each[0]} <small>{each[1]}</small>
          </label>
        ))}
      </fieldset>
      {picker.isReady && <Preview of={change}>{(data) => <Work {...data} />}</Preview>}
    </Confirm>
  );
}
