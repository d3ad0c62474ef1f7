// The grid of nodes, or partition keys, by partitions. A click opens a cell. A drag, or Shift with the arrow keys,
// selects a range.
// biome-ignore-all lint/a11y/useSemanticElements: a table cannot leave out what is not in view.
// biome-ignore-all lint/a11y/useFocusableInteractive: the grid holds the focus, and names its active cell.
import { type KeyboardEvent, memo, type PointerEvent, useEffect, useLayoutEffect, useRef, useState } from "react";
import { Link, useLocation } from "wouter";
import { timeOf } from "../../../../src/core/partitions/partition-keys.js";
import type { Api } from "../../api/types.js";
import { Failure } from "../../components/loaded.js";
import { Name } from "../../components/name.js";
import { lookOf, type State } from "../../components/state.js";
import { plural, rangeLabel, timeLabel } from "../../format.js";
import { useViewport } from "../../hooks.js";
import type { Range } from "./backfill.js";
import { useCells } from "./cells.js";
import type { Rows } from "./rows.js";

interface Props {
  readonly rows: Rows;
  /** The columns, oldest first. */
  readonly partitions: readonly Api["Partition"][];
  readonly earlier: (() => void) | undefined;
  readonly range: Range | undefined;
  /** Selects a range to backfill. Absent if a backfill is not possible. */
  readonly choose: ((range: Range) => void) | undefined;
}

interface Position {
  readonly row: number;
  readonly column: number;
}

const pitch = 24;
const headHeight = 26;
const overscan = 3;
const labelEvery = 7;
const moves: Readonly<Record<string, readonly [rows: number, columns: number]>> = {
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  PageUp: [-10, 0],
  PageDown: [10, 0],
  Home: [0, -Infinity],
  End: [0, Infinity],
};

const clamp = (value: number, last: number): number => Math.max(0, Math.min(last, value));
const ascending = (a: number, b: number): number[] => [Math.min(a, b), Math.max(a, b)];
const span = (first: number, last: number): number[] =>
  Array.from({ length: Math.max(0, last - first + 1) }, (_, at) => first + at);

const Cell = memo(
  ({ row, column, left, label, state }: Position & { left: number; label: string; state: State | undefined }) => (
    <div
      role="gridcell"
      id={`cell-${row}-${column}`}
      className="cell"
      aria-colindex={column + 2}
      aria-label={`${label}: ${state ?? "loading"}`}
      data-look={state && lookOf(state)}
      style={{ left }}
    />
  ),
);

export function Grid({ rows: rowSet, partitions, earlier, range, choose }: Props) {
  const [, navigate] = useLocation();
  const [element, setElement] = useState<HTMLElement | null>(null);
  const viewport = useViewport(element, pitch);
  const { names: rows, more } = rowSet;
  const isOfKeys = rowSet.of === "keys";
  const [lastRow, lastColumn] = [rows.length - 1, partitions.length - 1];
  const side = Math.min(
    window.innerWidth / 3,
    220,
    28 + 8 * rows.reduce((most, name) => Math.max(most, name.length), 8),
  );
  // The margin makes the grid show whole cells when it is scrolled to the end.
  const margin = 6 + (Math.max(0, viewport.width - side - 6) % pitch);
  const [cursor, setCursor] = useState<Position>();
  const [anchor, setAnchor] = useState<Position>();
  const pressed = useRef<Position>(undefined);

  const isMeasured = viewport.width > 0;
  // The grid opens at the latest partition, and keeps its position when partitions are added at either end.
  const oldest = useRef<string>(undefined);
  useLayoutEffect(() => {
    if (!element || !isMeasured) return;
    const added = partitions.findIndex(({ partition }) => partition === oldest.current);
    const left = added === -1 ? history.state?.grid : undefined;
    if (left) element.scrollTo(element.scrollWidth - left.fromEnd, left.top);
    else element.scrollLeft += added === -1 ? element.scrollWidth : added * pitch;
    oldest.current = partitions[0]?.partition;
  }, [element, isMeasured, partitions]);
  const first = clamp(viewport.left / pitch - overscan, lastColumn);
  const last = isMeasured
    ? clamp(Math.ceil((viewport.left + viewport.width - side) / pitch) + overscan, lastColumn)
    : -1;
  const isNearStart = isMeasured && first < 10;
  useEffect(() => {
    if (isNearStart && element && element.scrollLeft < 20 * pitch) earlier?.();
  }, [isNearStart, element, earlier]);
  const topRow = clamp(viewport.top / pitch - overscan, lastRow);
  const bottomRow = clamp(Math.ceil((viewport.top + viewport.height) / pitch) + 1, lastRow);
  const isNearEnd = bottomRow > lastRow - 20;
  useEffect(() => {
    if (isNearEnd) more?.();
  }, [isNearEnd, more]);
  const { cellAt, isPartlyJudged, failed } = useCells(rowSet, partitions, [first, last], [topRow, bottomRow]);

  const partitionAt = (column: number): string => partitions[column]?.partition ?? "";
  const stateAt = ({ row, column }: Position): State | undefined =>
    row === 0 && !isOfKeys ? partitions[column]?.state : cellAt(row, partitionAt(column));
  // A range includes all nodes, but only the partition keys that it covers.
  const isRange = cursor && anchor && (anchor.column !== cursor.column || (isOfKeys && anchor.row !== cursor.row));
  const ends = isRange ? ascending(anchor.column, cursor.column) : undefined;
  const [fromRow = -1, toRow = -1] = !isOfKeys
    ? [0, lastRow]
    : isRange
      ? ascending(anchor.row, cursor.row)
      : range?.keys.length
        ? [range.keys[0], range.keys.at(-1)].map((key) => rows.indexOf(key ?? ""))
        : [];
  const [from = -1, to = -1] =
    ends ??
    (range
      ? [range.from, range.to].map((key) => partitions.findIndex(({ partition }) => timeOf(partition) === key))
      : []);

  function activate({ row, column }: Position): void {
    const dated = partitions.slice(from, to + 1).flatMap(({ partition, dated }) => (dated ? timeOf(partition) : []));
    setAnchor(undefined);
    // Save the scroll position for the Back button.
    if (!ends && element)
      history.replaceState({ grid: { fromEnd: element.scrollWidth - element.scrollLeft, top: element.scrollTop } }, "");
    if (!ends) navigate(rowSet.hrefOf(row, partitionAt(column)));
    else if (dated[0])
      choose?.({ from: dated[0], to: dated.at(-1) ?? "", keys: rowSet.keysOf(fromRow, toRow, partitionAt(column)) });
  }

  function reveal({ row, column }: Position): void {
    if (!element) return;
    const { scrollLeft, scrollTop, clientWidth, clientHeight } = element;
    element.scrollLeft = Math.min(column * pitch, Math.max(scrollLeft, side + (column + 1) * pitch - clientWidth));
    element.scrollTop = Math.min(row * pitch, Math.max(scrollTop, headHeight + (row + 1) * pitch - clientHeight));
  }

  function positionOf({ clientX, clientY, currentTarget }: PointerEvent): Position {
    const { left, top } = currentTarget.getBoundingClientRect();
    const [x, y] = [
      clientX - left + currentTarget.scrollLeft - side,
      clientY - top + currentTarget.scrollTop - headHeight,
    ];
    return { row: clamp(Math.floor(y / pitch), lastRow), column: clamp(Math.floor(x / pitch), lastColumn) };
  }

  const isOnCells = ({ target }: PointerEvent): boolean =>
    target instanceof Element && target.matches(".grid-row, .cell");
  const pointer = {
    onPointerDown(event: PointerEvent): void {
      if (event.button !== 0 || !isOnCells(event)) return;
      pressed.current = positionOf(event);
      setCursor(pressed.current);
      if (!choose || event.pointerType === "touch") return;
      setAnchor(pressed.current);
      event.currentTarget.setPointerCapture(event.pointerId);
    },
    onPointerMove(event: PointerEvent): void {
      const position = positionOf(event);
      if (!pressed.current && (anchor !== undefined || !isOnCells(event))) return;
      if (position.row !== cursor?.row || position.column !== cursor.column) setCursor(position);
      if (pressed.current && event.pointerType !== "touch") reveal(position);
    },
    onPointerUp(event: PointerEvent): void {
      const position = positionOf(event);
      if (pressed.current && (ends || position.column === pressed.current.column)) activate(position);
      pressed.current = undefined;
    },
    onPointerCancel(): void {
      pressed.current = undefined;
      setAnchor(undefined);
    },
  };

  function press(event: KeyboardEvent): void {
    const at = cursor ?? { row: 0, column: lastColumn };
    const move = moves[event.key];
    if (event.key === "Enter") activate(at);
    else if (event.key === "Escape") setAnchor(undefined);
    else if (move) {
      const next = cursor
        ? { row: clamp(at.row + move[0], lastRow), column: clamp(at.column + move[1], lastColumn) }
        : at;
      setAnchor(event.shiftKey && choose ? (anchor ?? at) : undefined);
      setCursor(next);
      reveal(next);
    } else return;
    event.preventDefault();
  }

  const shownRows = span(topRow, bottomRow);
  const isCursorShown = cursor && cursor.column >= first && cursor.column <= last && shownRows.includes(cursor.row);
  const labelled = span(first, clamp(last + labelEvery, lastColumn)).filter(
    (column) => (lastColumn - column) % labelEvery === 0 && (column > 3 || column === lastColumn),
  );
  const ofKeys = isOfKeys ? ` of ${plural(toRow - fromRow + 1, "key")}` : "";
  const reading = ends
    ? `${rangeLabel(timeOf(partitionAt(from)), timeOf(partitionAt(to)))}: ${plural(to - from + 1, "partition")}${ofKeys}`
    : cursor && `${rows[cursor.row]}, ${timeLabel(partitionAt(cursor.column))}: ${stateAt(cursor) ?? "loading"}`;
  return (
    <div className="panel">
      {failed?.error && <Failure error={failed.error} retry={failed.refetch} />}
      <div
        ref={setElement}
        className="grid"
        role="grid"
        tabIndex={0}
        aria-label={`${isOfKeys ? "Keys" : "Nodes"} by partitions`}
        aria-rowcount={rows.length}
        aria-colcount={partitions.length + 1}
        aria-activedescendant={isCursorShown ? `cell-${cursor.row}-${cursor.column}` : undefined}
        onKeyDown={press}
        {...pointer}
      >
        <div
          role="rowgroup"
          style={{ width: side + partitions.length * pitch + margin, height: headHeight + rows.length * pitch + 6 }}
        >
          <div className="grid-head" aria-hidden="true" style={{ height: headHeight }}>
            <span className="corner" style={{ width: side }} />
            {labelled.map((column) => (
              <span
                key={column}
                className={column > 3 ? "tick" : "tick first"}
                style={{ left: side + (column > 3 ? column + 0.5 : 0) * pitch }}
              >
                {timeLabel(partitionAt(column))}
              </span>
            ))}
          </div>
          {shownRows.map((row) => (
            <div
              key={row}
              role="row"
              aria-rowindex={row + 1}
              className={row === 0 && !isOfKeys ? "grid-row whole" : "grid-row"}
              style={{ top: headHeight + row * pitch }}
            >
              <div role="rowheader" title={rows[row]} aria-label={rows[row]} style={{ width: side }}>
                {/* Keyboard users reach a partition key through the list above the grid. */}
                {rowSet.headHrefOf ? (
                  <Link href={rowSet.headHrefOf(row)} tabIndex={-1} aria-label={rows[row]}>
                    <Name text={rows[row] ?? ""} />
                  </Link>
                ) : (
                  <Name text={rows[row] ?? ""} />
                )}
              </div>
              {span(first, last).map((column) => (
                <Cell
                  key={partitionAt(column)}
                  row={row}
                  column={column}
                  left={side + column * pitch}
                  label={`${rows[row]}, ${timeLabel(partitionAt(column))}`}
                  state={stateAt({ row, column })}
                />
              ))}
            </div>
          ))}
          {from !== -1 && fromRow !== -1 && (
            <div
              className="grid-range"
              style={{
                left: side + from * pitch,
                width: (to - from + 1) * pitch,
                top: headHeight + fromRow * pitch,
                height: (toRow - fromRow + 1) * pitch + 1,
              }}
            />
          )}
          {cursor && !ends && (
            <div
              className="grid-cursor"
              style={{ left: side + cursor.column * pitch, top: headHeight + cursor.row * pitch }}
            />
          )}
        </div>
      </div>
      <p className="grid-foot">
        <span className="muted">
          Click a cell to open it{isOfKeys && ", or a key for its nodes"}.
          {choose && " Drag, or hold Shift with the arrow keys, to backfill a range."}
          {isPartlyJudged && " There are too many results here to show all that are stale: click a key to see its own."}
        </span>
        <strong>{reading}</strong>
      </p>
    </div>
  );
}
