// The results of a log search.
import { useVirtualizer } from "@tanstack/react-virtual";
import { useEffect, useRef, useState } from "react";
import { Failure } from "../../components/loaded.js";
import { number, plural } from "../../format.js";
import { Line } from "./line.js";
import { useLogSearch } from "./search.js";
import type { Selection } from "./window.js";

interface Props {
  readonly path: string;
  readonly selection: Selection;
  readonly sought: string;
  /** The attempt may write more. */
  readonly isOpen: boolean;
  readonly jump: (after: number, line: number) => void;
  /** A pending move to the next or previous match, which happens once a match exists. */
  readonly step: 1 | -1 | undefined;
  readonly onStepped: () => void;
}

const rowHeight = 24;

const counts = {
  searching: (lines: string) => `Searching… ${lines}`,
  paused: (lines: string) => `The first ${lines}`,
  following: (lines: string) => `${lines} so far`,
  done: (lines: string) => `${lines} in the whole log`,
};

export function Matches({ path, selection, sought, isOpen, jump, step, onStepped }: Props) {
  const { matches, state, error, goOn } = useLogSearch(path, selection, sought, isOpen);
  const [current, setCurrent] = useState<number>();
  const scroller = useRef<HTMLDivElement>(null);
  const list = useVirtualizer({
    count: matches.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => rowHeight,
    overscan: 5,
  });
  const show = (index: number): void => {
    const at = (index + matches.length) % matches.length;
    const match = matches[at];
    if (!match) return;
    setCurrent(at);
    list.scrollToIndex(at);
    jump(match.after, match.line);
    if (state === "paused" && at === matches.length - 1) goOn();
  };
  const move = (by: 1 | -1): void => show(current === undefined ? Math.min(by, 0) : current + by);
  useEffect(() => {
    if (step === undefined || matches.length === 0) return;
    move(step);
    onStepped();
  });
  return (
    <div className="matches">
      {error && <Failure error={error} retry={goOn} />}
      <div className="toolbar">
        <p role="status">
          {counts[state](plural(matches.length, "line"))}
          {current !== undefined && `, of which this is number ${number(current + 1)}`}
        </p>
        {state === "paused" && (
          <button type="button" onClick={goOn}>
            Find more
          </button>
        )}
        <button type="button" disabled={matches.length === 0} onClick={() => move(-1)}>
          Previous
        </button>
        <button type="button" disabled={matches.length === 0} onClick={() => move(1)}>
          Next
        </button>
      </div>
      <div ref={scroller} className="found" hidden={matches.length === 0}>
        <ul aria-label="Matches" style={{ height: list.getTotalSize() }}>
          {list.getVirtualItems().map(({ index, start }) => (
            <li key={index} style={{ top: start }}>
              <button type="button" aria-current={index === current || undefined} onClick={() => show(index)}>
                <Line text={matches[index]?.excerpt ?? ""} lead="" sought={sought} />
              </button>
            </li>
          ))}
        </ul>
      </div>
    </div>
  );
}
