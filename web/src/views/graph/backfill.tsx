import { useState } from "react";
import { paths, send } from "../../api/client.js";
import type { Api } from "../../api/types.js";
import { partitionLabel, plural } from "../../format.js";
import { useSettled } from "../../hooks.js";
import { type Closable, Confirm, Preview, useDryRun } from "../../parts/confirm.js";
import { RangeFields } from "../../parts/range.js";
import { Names } from "../../parts/text.js";
import { useVarsForm } from "../../parts/vars.js";
import { KeyPicker } from "./key-picker.js";

export interface Range {
  readonly from: string;
  readonly to: string;
  /** None stands for all. */
  readonly keys: readonly string[];
}

const aims = [
  ["Whatever is not up to date", "Missing, failed and stale nodes", { stale: true, failed: true }],
  ["Missing and failed", "What is stale stays as it is", { failed: true }],
  ["Missing only", "Partitions that have no run", {}],
  ["Everything", "Every node runs again, with all its side effects, unless it is meant to run once", { all: true }],
] as const;

const actions = {
  start: "Start",
  finish: "Finish",
  retry: "Retry what failed or was cancelled in",
  update: "Bring up to date",
  remake: "Make again",
};

function Work({ total, key_count: keys, warning, left, left_failed, work }: Api["BackfillPlan"]) {
  const hint = left_failed > 0 && ` It leaves ${plural(left_failed, "run")} that failed.`;
  if (total === 0)
    return (
      <p>{warning ?? `That would make nothing in this range.${hint || ""} Choose another range, or more to make.`}</p>
    );
  return (
    <>
      <p>
        <strong>{plural(total, "run")}</strong> will be made
        {keys !== undefined && ` for ${plural(keys, "key")}`}
        {left > 0 && `, and ${plural(left, "partition")} left alone`}.{hint}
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
    </>
  );
}

export function BackfillDialog({
  graph,
  range,
  close,
}: Closable & { readonly graph: Api["Graph"]; readonly range: Range }) {
  const [typed, setTyped] = useState({ from: partitionLabel(range.from), to: partitionLabel(range.to) });
  const [aim, setAim] = useState<(typeof aims)[number]>(aims[0]);
  const [picked, pick] = useState(range.keys);
  const form = useVarsForm(graph.vars);
  const settled = useSettled(typed, 300);
  const [path, body] = [
    `${paths.graph(graph.graph)}/backfills`,
    {
      from: settled.from.trim(),
      to: settled.to.trim(),
      ...aim[2],
      vars: form.vars,
      keys: picked.length > 0 ? picked : undefined,
    },
  ];
  const plan = useDryRun<Api["BackfillPlan"]>(path, body);
  const total = plan.isSuccess && settled === typed && form.isReady ? plan.data.total : 0;
  return (
    <Confirm
      title={`Backfill ${graph.graph}`}
      verb={total > 0 ? `Make ${plural(total, "run")}` : "Make the runs"}
      isReady={total > 0}
      close={close}
      perform={() => send(path, body)}
    >
      <RangeFields typed={typed} change={setTyped} />
      {graph.keyed && <KeyPicker graph={graph.graph} picked={picked} pick={pick} />}
      {form.fields}
      <fieldset className="choices" aria-label="What to make">
        {aims.map((each) => (
          <label key={each[0]}>
            <input type="radio" name="aim" checked={each === aim} onChange={() => setAim(each)} />
            {each[0]} <small>{each[1]}</small>
          </label>
        ))}
      </fieldset>
      <Preview of={plan}>{(data) => <Work {...data} />}</Preview>
    </Confirm>
  );
}
