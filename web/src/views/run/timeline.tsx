// The timeline of a run, with one bar for each node.
import { useVirtualizer } from "@tanstack/react-virtual";
import { useRef, useState } from "react";
import { Link } from "wouter";
import type { Api } from "../../api/types.js";
import { Empty } from "../../components/loaded.js";
import { Name } from "../../components/name.js";
import { lookOf, StateIcon, stateOfNode } from "../../components/state.js";
import { Search } from "../../components/text.js";
import { duration, number, plural } from "../../format.js";
import { useNow, useParam } from "../../hooks.js";
import { type Bar, barOf, lengthOf, type Range, type Scale, type Span, scaleOf } from "./spans.js";

interface Props {
  readonly run: Api["Run"];
  readonly selected: string | undefined;
  readonly hrefOf: (node: string) => string;
}

const rowHeight = 28;

const byName = new Intl.Collator(undefined, { numeric: true });
const hasFailed = ({ node }: Bar): number => Number(node.state === "failed");

const orders: readonly { name: string; label: string; compare(a: Bar, b: Bar): number }[] = [
  { name: "", label: "By start", compare: () => 0 },
  { name: "duration", label: "Longest first", compare: (a, b) => (b.tookMs ?? -1) - (a.tookMs ?? -1) },
  { name: "failed", label: "Failed first", compare: (a, b) => hasFailed(b) - hasFailed(a) },
  { name: "name", label: "By name", compare: (a, b) => byName.compare(a.node.node, b.node.node) },
];

const labels = {
  attempt: "Last attempt",
  earlier: "Earlier attempts",
  wait: "Waiting",
  mixed: "Earlier attempts and waiting",
} as const;
const kinds = Object.keys(labels) as Span["kind"][];

/** Describes the time that a node spent on earlier attempts and on waiting. */
const asidesOf = ({ spans }: Bar): string[] =>
  kinds.flatMap((kind) => {
    const own = spans.filter((span) => span.kind === kind);
    return kind === "attempt" || own.length === 0 ? [] : `${labels[kind]} ${duration(lengthOf(own))}`;
  });

function Track({ bar, scale: { folds, placeOf } }: { readonly bar: Bar; readonly scale: Scale }) {
  const drawn = (kind: string, label: string, { from, to }: Range) => (
    <span
      key={`${kind} ${from}`}
      className={kind}
      title={`${label}: ${duration(to - from)}`}
      style={{ left: `${100 * placeOf(from)}%`, width: `${100 * (placeOf(to) - placeOf(from))}%` }}
    />
  );
  return (
    <span className="track" data-look={lookOf(stateOfNode(bar.node))} aria-hidden="true">
      {folds.map((fold) => drawn("fold", "Idle", fold))}
      {bar.spans.map((span) => drawn(span.kind, labels[span.kind], span))}
    </span>
  );
}

/** The legend. It includes the selected node's times, since a touch screen shows no tooltips. */
function Legend({ bars, chosen, folds }: { bars: readonly Bar[]; chosen: Bar | undefined; folds: readonly Range[] }) {
  const entries = kinds
    .filter((kind) => bars.some(({ spans }) => spans.some((span) => span.kind === kind)))
    .map((kind): [string, string] => [kind, labels[kind]]);
  if (folds.length > 0) entries.push(["fold", `Idle for ${duration(lengthOf(folds))}, folded`]);
  const asides = chosen ? asidesOf(chosen) : [];
  if (entries.length < 2 && asides.length === 0) return null;
  return (
    <ul className="legend" aria-label="Legend">
      {entries.map(([kind, label]) => (
        <li key={kind}>
          <span className="track" data-look="good">
            <span className={kind} />
          </span>
          {label}
        </li>
      ))}
      {asides.length > 0 && <li>{`${chosen?.node.node}: ${asides.join(", ").toLowerCase()}`}</li>}
    </ul>
  );
}

export function Timeline({ run, selected, hrefOf }: Props) {
  const nowMs = useNow(run.state === "active" ? 500 : 60_000);
  const [isCriticalOnly, setCriticalOnly] = useState(false);
  const [[sort, setSort], [search, setSearch]] = [useParam("sort"), useParam("q")];
  const critical = new Set(run.critical_path);
  const sought = search.trim().toLowerCase();
  const isFound = ({ node }: Api["RunNode"]): boolean => node.toLowerCase().includes(sought);
  // A cancelled run may contain tasks that never ended.
  const untilMs = run.state === "active" || !run.settled_at ? nowMs : Date.parse(run.settled_at);
  const bars = run.nodes.flatMap((node) => barOf(node, untilMs) ?? []).sort((a, b) => a.from - b.from);
  const order = orders.find(({ name }) => name === sort);
  const rows = bars
    .filter(({ node }) => isFound(node) && (!isCriticalOnly || critical.has(node.node)))
    .sort(order?.compare ?? (() => 0));
  const scroller = useRef<HTMLDivElement>(null);
  const list = useVirtualizer({
    count: rows.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => rowHeight,
    overscan: 5,
  });
  if (bars.length === 0)
    return (
      <Empty title="No task has started">
        Each appears here as it does. Choose a node in the graph to see what it waits for.
      </Empty>
    );

  const scale = scaleOf(bars);
  const fromTop = (set: (value: string) => void) => (value: string) => {
    set(value);
    list.scrollToOffset(0);
  };
  const unstarted = run.nodes.filter((node) => isFound(node) && node.started_at_ms === undefined).length;
  return (
    <div className="panel timeline">
      <div className="toolbar">
        <Search label="Find a node" value={search} change={fromTop(setSearch)} />
        <select aria-label="Order" value={order?.name ?? ""} onChange={({ target }) => fromTop(setSort)(target.value)}>
          {orders.map(({ name, label }) => (
            <option key={name} value={name}>
              {label}
            </option>
          ))}
        </select>
        <span className="muted" role="status">
          {rows.length < bars.length && `${number(rows.length)} of `}
          {plural(bars.length, "task")}
          {unstarted > 0 &&
            `, and ${plural(unstarted, "node")} that did not run${run.state === "active" ? " yet" : ""}`}
        </span>
      </div>
      <div className="axis">
        <label>
          <input type="checkbox" checked={isCriticalOnly} onChange={({ target }) => setCriticalOnly(target.checked)} />{" "}
          Critical path ◆
        </label>
        <div>
          {(scale.folds.length > 0 ? [0, 1] : [0, 0.5, 1]).map((share) => (
            <small key={share}>{share === 0 ? "0" : duration(share * scale.lengthMs)}</small>
          ))}
        </div>
      </div>
      <div ref={scroller} className="rows">
        <div style={{ height: list.getTotalSize() }}>
          {list.getVirtualItems().map(({ index, start }) => {
            const bar = rows[index] as Bar;
            const { node, attempts = 1 } = bar.node;
            const [state, isCritical] = [stateOfNode(bar.node), critical.has(node)];
            const took = bar.tookMs === undefined ? state : duration(bar.tookMs);
            const facts = [isCritical && "on the critical path", bar.tookMs !== undefined && took, ...asidesOf(bar)];
            return (
              <Link
                key={node}
                href={hrefOf(node)}
                className={isCritical ? "critical" : undefined}
                aria-current={node === selected || undefined}
                style={{ top: start, height: rowHeight }}
              >
                <span className="unseen">{[`${node} ${state}`, ...facts].filter(Boolean).join(", ")}</span>
                <span className="inline" aria-hidden="true">
                  <StateIcon state={state} />
                  <Name text={node} />
                  {isCritical && <small>◆</small>}
                </span>
                <Track bar={bar} scale={scale} />
                <small aria-hidden="true">
                  {attempts > 1 && <span className="tries">attempt {attempts} · </span>}
                  {took}
                </small>
              </Link>
            );
          })}
        </div>
      </div>
      <Legend bars={bars} chosen={bars.find(({ node }) => node.node === selected)} folds={scale.folds} />
    </div>
  );
}
