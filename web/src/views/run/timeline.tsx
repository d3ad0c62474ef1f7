import { useVirtualizer } from "@tanstack/react-virtual";
import { useRef, useState } from "react";
import { Link } from "wouter";
import type { Api } from "../../api/types.js";
import { duration } from "../../format.js";
import { useNow } from "../../hooks.js";
import { Empty } from "../../parts/loaded.js";
import { lookOf, StateIcon, stateOfNode } from "../../parts/state.js";

interface Props {
  readonly run: Api["Run"];
  readonly selected: string | undefined;
  readonly hrefOf: (node: string) => string;
}

const rowHeight = 28;

export function Timeline({ run, selected, hrefOf }: Props) {
  const nowMs = useNow(run.state === "active" ? 500 : 60_000);
  const [isCriticalOnly, setCriticalOnly] = useState(false);
  const critical = new Set(run.critical_path);
  const bars = run.nodes
    .flatMap((node) => {
      const { started_at_ms: last, first_started_at_ms: first = last, terminated_at_ms: end = nowMs } = node;
      return first === undefined || last === undefined ? [] : { node, first, last, end: Math.max(end, last) };
    })
    .sort((a, b) => a.first - b.first);
  const rows = bars.filter(({ node }) => !isCriticalOnly || critical.has(node.node));
  const scroller = useRef<HTMLDivElement>(null);
  const list = useVirtualizer({
    count: rows.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => rowHeight,
    overscan: 5,
  });
  if (!bars[0])
    return (
      <Empty title="No task has started">
        Each appears here as it does. Choose a node in the graph to see what it waits for.
      </Empty>
    );

  const startMs = bars[0].first;
  const lengthMs = Math.max(1, ...bars.map(({ end }) => end - startMs));
  const stretch = (from: number, to: number) => ({
    left: `${(100 * (from - startMs)) / lengthMs}%`,
    width: `${(100 * (to - from)) / lengthMs}%`,
  });
  return (
    <div className="panel timeline">
      <div className="axis">
        <label>
          <input type="checkbox" checked={isCriticalOnly} onChange={({ target }) => setCriticalOnly(target.checked)} />{" "}
          Critical path ◆
        </label>
        <div>
          {[0, 0.5, 1].map((share) => (
            <small key={share}>{share === 0 ? "0" : duration(share * lengthMs)}</small>
          ))}
        </div>
      </div>
      <div ref={scroller} className="rows">
        <div style={{ height: list.getTotalSize() }}>
          {list.getVirtualItems().map(({ index, start }) => {
            const { node, first, last, end } = rows[index] as (typeof rows)[number];
            const [state, isCritical] = [stateOfNode(node), critical.has(node.node)];
            return (
              <Link
                key={node.node}
                href={hrefOf(node.node)}
                className={isCritical ? "critical" : undefined}
                aria-current={node.node === selected || undefined}
                style={{ top: start, height: rowHeight }}
              >
                <span className="inline">
                  <StateIcon state={state} />
                  <span>{node.node}</span>
                  {isCritical && <small aria-hidden="true">◆</small>}
                  <span className="unseen">{isCritical ? `${state}, on the critical path` : state}</span>
                </span>
                <span className="track" data-look={lookOf(state)}>
                  {first < last && (
                    <span className="earlier" title="Earlier attempts, and waiting" style={stretch(first, last)} />
                  )}
                  <span style={stretch(last, end)} />
                </span>
                <small>{duration(end - first)}</small>
              </Link>
            );
          })}
        </div>
      </div>
    </div>
  );
}
