// The log tab of a node.
import { useEffect, useState } from "react";
import { useSearchParams } from "wouter";
import { paths, urlOf, useApi } from "../../api/client.js";
import { Download } from "../../components/download.js";
import { Empty, Failure, Loading } from "../../components/loaded.js";
import { Search } from "../../components/text.js";
import { taskLabel } from "../../format.js";
import { useDebounced } from "../../hooks.js";
import type { NodeProps } from "../run/tabs.js";
import { Lines } from "./lines.js";
import { Matches } from "./matches.js";
import { type Selection, useLogWindow } from "./window.js";

interface Props {
  readonly path: string;
  readonly selection: Selection;
  readonly choose: (selection: Selection) => void;
}

interface OneLogProps extends Props {
  readonly isRunning: boolean;
  readonly typed: string;
  readonly setTyped: (typed: string) => void;
}

function AttemptChoice({ path, selection, choose, shownMember }: Props & { readonly shownMember: number | undefined }) {
  const { member, rerun, attempt } = selection;
  const logs = useApi<"Attempts">(`${path}/attempts`, { member: member ?? shownMember }).data?.items ?? [];
  const chosen = logs.findIndex((log) => log.rerun === rerun && log.attempt === (attempt ?? log.attempt));
  return (
    <select
      aria-label="Attempt"
      value={chosen}
      onChange={({ target }) => choose(logs[Number(target.value)] ?? { member })}
    >
      <option value={-1}>Latest attempt</option>
      {logs.map((log, at) => (
        <option key={`${log.rerun} ${log.attempt}`} value={at}>
          {taskLabel(log.rerun)}, attempt {log.attempt}
        </option>
      ))}
    </select>
  );
}

function OneLog({ isRunning, typed, setTyped, ...props }: OneLogProps) {
  const { loaded, error, jump, extend } = useLogWindow(props.path, props.selection);
  const sought = useDebounced(typed.trim(), 300);
  // The user may press Enter before the search has started or found anything.
  const [step, setStep] = useState<1 | -1>();
  const type = (text: string): void => {
    setTyped(text);
    setStep(undefined);
  };
  const last = loaded?.pages.at(-1);
  // A closed log reopens at a sensor's next poll, and when a worker that seemed lost comes back.
  // biome-ignore lint/correctness/useExhaustiveDependencies: only a change of the node's state should reload.
  useEffect(() => void (isRunning && last && !last.open && extend("later")), [isRunning]);
  const shown = { member: last?.member, rerun: last?.rerun, attempt: last?.attempt };
  const hasText = loaded?.pages.some(({ text }) => text !== "");
  return (
    <>
      <div className="toolbar">
        <AttemptChoice {...props} shownMember={shown.member} />
        {shown.member !== undefined && <span className="muted">Member {shown.member}</span>}
        {last?.open && isRunning && (
          <span className="connection" data-connection="live">
            Following
          </span>
        )}
        {hasText && (
          <div className="actions">
            <Search label="Search the log" value={typed} change={type} step={setStep} />
            <button type="button" onClick={() => jump(0)}>
              Start
            </button>
            <button type="button" onClick={() => jump()}>
              End
            </button>
            <Download url={urlOf(`${props.path}/text`, shown)} name="task.log" />
          </div>
        )}
      </div>
      {error && <Failure error={error} retry={() => jump()} />}
      {sought && hasText && (
        <Matches
          key={sought}
          isOpen={last?.open ?? false}
          path={props.path}
          selection={shown}
          sought={sought}
          jump={jump}
          step={sought === typed.trim() ? step : undefined}
          onStepped={() => setStep(undefined)}
        />
      )}
      {!loaded && !error && <Loading />}
      {loaded &&
        (hasText || last?.open ? (
          <Lines loaded={loaded} sought={sought} extend={extend} />
        ) : (
          <Empty title="Nothing is logged">
            What a task writes to stderr appears here as it runs. Old logs are removed by retention.
          </Empty>
        ))}
    </>
  );
}

export function Log({ run, node }: NodeProps) {
  const [params, setParams] = useSearchParams();
  const fields = ["member", "rerun", "attempt"] as const;
  const selection: Selection = Object.fromEntries(
    fields.flatMap((name) => (params.has(name) ? [[name, Number(params.get(name))]] : [])),
  );
  const choose = (chosen: Selection): void => {
    const next = new URLSearchParams(params);
    for (const name of fields) {
      if (chosen[name] === undefined) next.delete(name);
      else next.set(name, String(chosen[name]));
    }
    setParams(next, { replace: true });
  };
  const path = paths.node(run, node.node);
  const [member] = useApi<"Members">(`${path}/members`, { cursor: selection.member, limit: 1 }).data?.items ?? [];
  const [failed] = useApi<"Members">(`${path}/members`, { state: "failed", limit: 1 }).data?.items ?? [];
  const [typed, setTyped] = useState("");
  // The log restarts when another attempt begins, when a member fails, or when an attempt ends unobserved.
  const [seen, setSeen] = useState({ attempt: "", key: 0, hasBegun: false });
  const ofMembers = [node.state, member?.attempts, selection.member ?? failed?.member].join();
  const attempt = `${node.task_id} ${node.attempts} ${node.mapped && ofMembers}`;
  const hasBegun = node.instance === "running" || node.state !== "ready";
  if (attempt !== seen.attempt || (hasBegun && !seen.hasBegun)) setSeen({ attempt, hasBegun, key: seen.key + 1 });
  const key = selection.attempt === undefined ? seen.key : -1;
  return (
    <OneLog
      key={`${key} ${JSON.stringify(selection)}`}
      path={`${path}/logs`}
      isRunning={node.instance === "running"}
      {...{ selection, choose, typed, setTyped }}
    />
  );
}
