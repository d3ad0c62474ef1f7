import { type Change, useChange } from "../../api/change.js";
import { paths, useApi } from "../../api/client.js";
import type { Api, RunName } from "../../api/types.js";
import { type Closable, Confirm, Preview } from "../../components/confirm.js";
import { Downstream, LeftOut, NoDaemonBanner, NotedNames } from "../../components/effect.js";
import { useVarsForm } from "../../components/vars.js";
import { plural, runLabel } from "../../format.js";

const awaitsSource = ({ waiting }: Api["StartEffect"]): boolean =>
  waiting.some((each) => each.source_problem !== undefined);

/** Lists the nodes that a start would run, each with its reason. */
export function PlannedNodes(effect: Api["StartEffect"]) {
  const reasons = new Map(effect.reasons.map(({ node, reason }) => [node, reason]));
  const [toRun, conditional] = [new Set([...effect.remade, ...effect.unblocked]), new Set(effect.conditional)];
  const noteOf = (node: string): string =>
    (reasons.get(node) ?? "an upstream node runs") + (conditional.has(node) ? "; it runs if its inputs change" : "");
  const inOrder = [...new Set([...reasons.keys(), ...toRun])].filter((node) => toRun.has(node));
  return (
    <>
      {toRun.size === 0 ? (
        <p>
          No node runs{awaitsSource(effect) && " yet"}. The run moves to the published definition, and to these
          variables if it has any.
        </p>
      ) : (
        <NotedNames rows={inOrder.map((node) => [node, noteOf(node)])} />
      )}
      <LeftOut {...effect} />
      <Downstream {...effect} />
    </>
  );
}

function verbOf({ effect }: Change<Api["StartEffect"]>): string {
  if (!effect?.total) return "Run the nodes";
  if (effect.task_count > 0) return `Run ${plural(effect.task_count, "node")}`;
  return awaitsSource(effect) ? "Start and wait" : "Change the run";
}

/** The dialog that brings a run up to date, or starts it if it does not exist. */
export function UpdateDialog({ run, close }: Closable & { readonly run: RunName }) {
  const form = useVarsForm(useApi<"Graph">(paths.graph(run.graph)).data?.vars);
  const change = useChange<Api["StartEffect"]>(paths.run(run), { stale: true, vars: form.vars });
  return (
    <Confirm
      title={`Bring ${runLabel(run)} up to date`}
      verb={verbOf(change)}
      change={change}
      isReady={form.isReady && Boolean(change.effect?.total)}
      close={close}
    >
      <NoDaemonBanner change={change} />
      {form.fields(change)}
      <Preview of={change}>
        {(effect) =>
          effect.total === 0 ? (
            <p>Every node is up to date or running. To rerun one anyway, select it and choose Rerun.</p>
          ) : (
            <PlannedNodes {...effect} />
          )
        }
      </Preview>
    </Confirm>
  );
}
