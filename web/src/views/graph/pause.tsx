// The button and dialog that pause or resume a graph.
import { useState } from "react";
import { useChange } from "../../api/change.js";
import { paths } from "../../api/client.js";
import type { Api } from "../../api/types.js";
import { Action, type Closable, Confirm, Preview } from "../../components/confirm.js";
import { Affected, NoDaemonBanner } from "../../components/effect.js";
import { Time } from "../../components/text.js";
import { partitionLabel } from "../../format.js";

type Verb = "Pause" | "Resume";

function Effect({ verb, changes, paused_by, paused_at, catches_up }: Api["SwitchEffect"] & { readonly verb: Verb }) {
  if (!changes && paused_at)
    return (
      <p>
        It is already paused, by {paused_by} at <Time at={paused_at} />.
      </p>
    );
  if (!changes) return <p>It is not paused, so there is nothing to resume.</p>;
  if (verb === "Pause")
    return <p>Its schedule and triggers will start no more runs. Active runs and backfills continue.</p>;
  return (
    <>
      <p>
        Its schedule and triggers will start runs again. Missed partitions run only as far back as its catchup allows.
      </p>
      <Affected title="Will start now" names={catches_up.toReversed().map(partitionLabel)} />
    </>
  );
}

function PauseDialog({ graph, offered, close }: Closable & { readonly graph: string; readonly offered: Verb }) {
  // The dialog keeps the operation that it was opened for, even if the graph changes meanwhile.
  const [verb] = useState(offered);
  const change = useChange<Api["SwitchEffect"]>(`${paths.graph(graph)}/${verb.toLowerCase()}`);
  return (
    <Confirm title={`${verb} ${graph}`} verb={verb} change={change} isReady={change.effect?.changes} close={close}>
      {verb === "Resume" && <NoDaemonBanner change={change} />}
      <Preview of={change}>{(effect) => <Effect verb={verb} {...effect} />}</Preview>
    </Confirm>
  );
}

export function PauseButton({ graph, paused, schedule, trigger }: Api["Graph"]) {
  const verb = paused ? "Resume" : "Pause";
  return (
    <Action label={`${verb}…`} isOffered={Boolean(schedule ?? trigger ?? paused)}>
      {(close) => <PauseDialog graph={graph} offered={verb} close={close} />}
    </Action>
  );
}
