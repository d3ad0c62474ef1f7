import { partitionKeyOf } from "../../../../src/core/partitions/partition-keys.js";
import { useChange } from "../../api/change.js";
import { paths } from "../../api/client.js";
import type { Api } from "../../api/types.js";
import { type Closable, Confirm, Preview } from "../../components/confirm.js";
import { NoDaemonBanner } from "../../components/effect.js";
import { Names } from "../../components/text.js";
import { useVarsForm, VarGroups } from "../../components/vars.js";
import { plural } from "../../format.js";
import { PlannedNodes } from "../run/update.js";
import { useKeyPicker } from "./key-picker.js";

function Work(effect: Api["StartEffect"]) {
  const { total, task_count, partitions, var_groups, warning } = effect;
  if (total === 0) return <p>{warning ?? "Every node of these keys is up to date, or is running."}</p>;
  return (
    <>
      <p>
        For <strong>{plural(total, "key")}</strong>, {plural(task_count, "node")} will run in total.
        {total > partitions.length && ` These are the first ${partitions.length}:`}
      </p>
      <Names names={partitions.map((partition) => partitionKeyOf(partition) ?? partition)} most={14} />
      <PlannedNodes {...effect} />
      <VarGroups groups={var_groups} />
    </>
  );
}

/** The dialog that runs a graph with partition keys but no times, which cannot be backfilled. */
export function RunKeysDialog({
  graph,
  keys,
  close,
}: Closable & { readonly graph: Api["Graph"]; readonly keys: readonly string[] }) {
  const picker = useKeyPicker(graph, keys);
  const form = useVarsForm(graph.vars);
  const body = { stale: true, vars: form.vars, keys: picker.keys };
  const change = useChange<Api["StartEffect"]>(
    paths.run({ graph: graph.graph, partition: "none" }),
    body,
    picker.isReady,
  );
  const count = change.effect?.total ?? 0;
  return (
    <Confirm
      title={`Bring ${graph.graph} up to date`}
      verb={count > 0 ? `Run ${plural(count, "key")}` : "Run the keys"}
      change={change}
      isReady={count > 0 && form.isReady}
      close={close}
    >
      <NoDaemonBanner change={change} />
      {picker.fields}
      {form.fields(change)}
      {picker.isReady && <Preview of={change}>{(effect) => <Work {...effect} />}</Preview>}
    </Confirm>
  );
}
