import { useState } from "react";
import { partitionKeyOf, timeOf } from "../../../../src/core/partitions/partition-keys.js";
import { useChange } from "../../api/change.js";
import { paths } from "../../api/client.js";
import type { Api, RunName } from "../../api/types.js";
import { type Closable, Confirm, Preview } from "../../components/confirm.js";
import { RangeFields } from "../../components/range.js";
import { number, partitionLabel, plural } from "../../format.js";
import { useDebounced } from "../../hooks.js";

const shownMax = 8;

const groups = [
  ["accepted", "Accepted as they are"],
  ["cleared", "Up to date as a result"],
  ["stale", "Still stale, since only a change of code can be accepted"],
] as const;

function Effect({ effect, isRange }: { readonly effect: Api["Acceptance"]; readonly isRange: boolean }) {
  if (effect.nodes.length === 0) return <p>No result is stale, so there is nothing to accept.</p>;
  return groups.map(([result, title]) => {
    const shown = effect.nodes.filter((each) => each.result === result).slice(0, shownMax);
    return (
      effect[result] > 0 && (
        <div key={result}>
          <h3>{title}</h3>
          <ul className="plan">
            {shown.map(({ partition, node, reason }) => (
              <li key={`${partition} ${node}`}>
                <strong>{node}</strong> {isRange && partitionLabel(partition)} <span className="muted">{reason}</span>
              </li>
            ))}
            {effect[result] > shown.length && (
              <li className="muted">and {number(effect[result] - shown.length)} more</li>
            )}
          </ul>
        </div>
      )
    );
  });
}

/** The dialog that accepts stale results. A dated run offers a range, since an edit makes all partitions stale. */
export function AcceptDialog({ run, isDated, close }: Closable & { readonly run: RunName; readonly isDated: boolean }) {
  const [time, key] = [partitionLabel(timeOf(run.partition)), partitionKeyOf(run.partition)];
  const [typed, setTyped] = useState({ from: time, to: time });
  const debounced = useDebounced(typed, 300);
  const range = { from: debounced.from.trim(), to: debounced.to.trim(), keys: key === undefined ? undefined : [key] };
  const [path, body] = [`${paths.graph(run.graph)}/accept`, isDated ? range : { partition: run.partition }];
  const change = useChange<Api["Acceptance"]>(path, body);
  const count = change.effect && debounced === typed ? change.effect.accepted : 0;
  return (
    <Confirm
      title={`Accept the results of ${run.graph}`}
      verb={count > 0 ? `Accept ${plural(count, "result")}` : "Accept them"}
      isReady={count > 0}
      close={close}
      change={change}
    >
      <p>
        This declares that the current code would produce the same results. They keep their outputs, and nothing runs.
      </p>
      {isDated && <RangeFields typed={typed} change={setTyped} />}
      <Preview of={change}>{(data) => <Effect effect={data} isRange={range.from !== range.to} />}</Preview>
    </Confirm>
  );
}
