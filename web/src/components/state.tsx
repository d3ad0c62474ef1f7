// Icons, badges and cells for states. Each state has a shape as well as a colour.
import { Link } from "wouter";
import { paths } from "../api/client.js";
import type { Api } from "../api/types.js";
import { partitionLabel } from "../format.js";

const shapes = {
  good: (
    <path
      d="M1 8a7 7 0 1 1 14 0A7 7 0 0 1 1 8m3.4.3 2.6 2.6 4.6-4.7-1.1-1.1L7 8.7 5.5 7.2z"
      fillRule="evenodd"
      className="solid"
    />
  ),
  bad: (
    <path
      d="M4 1h8a3 3 0 0 1 3 3v8a3 3 0 0 1-3 3H4a3 3 0 0 1-3-3V4a3 3 0 0 1 3-3m1.6 3.4L4.4 5.6 6.8 8l-2.4 2.4 1.2 1.2L8 9.2l2.4 2.4 1.2-1.2L9.2 8l2.4-2.4-1.2-1.2L8 6.8z"
      fillRule="evenodd"
      className="solid"
    />
  ),
  warn: <path d="M8 2 14.5 13.5h-13zM8 6.5v3m0 2v.01" />,
  old: <path d="M2.5 8.5a5.5 5.5 0 1 0 1.4-4.2L2.5 6m0-3.5V6H6" />,
  busy: <path d="M14 8a6 6 0 1 1-6-6" className="spin" />,
  wait: <path d="M2 8a6 6 0 1 1 12 0A6 6 0 0 1 2 8m6-3v3l2 1.5" />,
  stop: <path d="M2 8a6 6 0 1 1 12 0A6 6 0 0 1 2 8m1.8 4.2 8.4-8.4" />,
  held: <path d="M2 8a6 6 0 1 1 12 0A6 6 0 0 1 2 8m3.5 0h5" />,
  past: <path d="m3.5 4.5 3.5 3.5-3.5 3.5m5.5-7L12.5 8 9 11.5" />,
  gone: <path d="M2.5 3h11v3h-11zm1 3v7h9V6M6.5 9h3" />,
  none: <circle cx="8" cy="8" r="6" strokeDasharray="1.5 3.2" />,
};

const looks = {
  good: ["succeeded", "complete", "fresh", "made", "keyed", "passed", "scheduling", "working"],
  bad: ["failed", "no daemon"],
  warn: ["late", "missed", "stuck", "warning"],
  old: ["stale"],
  busy: ["running", "active", "cancelling", "draining"],
  wait: ["ready", "queued", "waiting", "pending", "standby", "approval"],
  stop: ["cancelled"],
  held: ["blocked", "paused"],
  past: ["skipped", "omitted", "marked"],
  gone: ["expired"],
  none: ["missing"],
} as const;

export type State = (typeof looks)[keyof typeof looks][number];

const lookByState = new Map(
  Object.entries(looks).flatMap(([look, states]) => states.map((state) => [state, look as keyof typeof looks])),
);
export const lookOf = (state: State): keyof typeof looks => lookByState.get(state) ?? "none";

/** Returns the UI's word for a task's state. */
export const stateOfTask = (state: Api["Member"]["state"] | "cancelling"): State =>
  state === "pending" ? "queued" : state === "scheduled" ? "waiting" : state;

export function stateOfNode({ state, instance, stale, approval, severity }: Api["RunNode"]): State {
  if (stale) return "stale";
  if (state === "failed" && severity === "warn") return "warning";
  if (state !== "ready") return state;
  if (approval) return "approval";
  return stateOfTask(instance ?? "cancelled");
}

export const stateOfRun = ({ state, warned }: Pick<Api["RunSummary"], "state" | "warned">): State =>
  state === "complete" && warned ? "warning" : state;

export function StateIcon({ state }: { readonly state: State }) {
  return (
    <svg className="icon" data-look={lookOf(state)} viewBox="0 0 16 16" aria-hidden="true">
      {shapes[lookOf(state)]}
    </svg>
  );
}

export function Badge({ state }: { readonly state: State }) {
  return (
    <span className="badge" data-look={lookOf(state)}>
      <StateIcon state={state} />
      {state}
    </span>
  );
}

export function Legend({ states }: { readonly states: readonly State[] }) {
  return (
    <ul className="legend" aria-label="Legend">
      {states.map((state) => (
        <li key={state}>
          <span className="cell" data-look={lookOf(state)} /> {state}
        </li>
      ))}
    </ul>
  );
}

export function RunStrip({ runs }: { readonly runs: readonly Api["RunSummary"][] }) {
  return (
    <div className="strip">
      {runs.map((run) => {
        const label = `${partitionLabel(run.partition)}: ${stateOfRun(run)}`;
        // Keyboard users reach these runs through the graph's grid.
        return (
          <Link
            key={run.partition}
            href={paths.run(run)}
            className="cell"
            data-look={lookOf(stateOfRun(run))}
            title={label}
            aria-label={label}
            tabIndex={-1}
          />
        );
      })}
    </div>
  );
}
