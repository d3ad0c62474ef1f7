import type { MissingRun, NodeState, RunState } from "../../core/statuses.js";
import { formatDuration } from "../../util/time/duration.js";
import { oneLine, type Paint, type Style, terminal } from "./terminal.js";

type State = NodeState | RunState | MissingRun["state"] | "missing" | "stale";

const stateStyles: Readonly<Record<State, Style>> = {
  expired: "dim",
  missed: "red",
  missing: "yellow",
  stale: "yellow",
  due: "cyan",
  succeeded: "green",
  complete: "green",
  failed: "red",
  cancelled: "yellow",
  blocked: "yellow",
  active: "cyan",
  ready: "cyan",
  waiting: "dim",
  skipped: "dim",
  omitted: "dim",
};

export const styleOf = (state: State): Style => stateStyles[state];
export const shortHash = (hash: string): string => hash.slice(0, 12);

const barCellsMax = 24;

export function progressBar(share: number, room: number, paint: Paint): string {
  const cells = Math.max(0, Math.min(barCellsMax, room));
  const filled = Math.min(cells, Math.floor(cells * share));
  return paint("cyan", "█".repeat(filled)) + paint("dim", "░".repeat(cells - filled));
}

/** A column: the name of a field, which is also its title, or a title with a function for its cells. */
export type Column<Row> = (keyof Row & string) | ComputedColumn<Row>;

interface ComputedColumn<Row> {
  readonly title: string;
  readonly cell: (row: Row) => unknown;
  readonly style?: (row: Row) => Style | undefined;
}

export const durationColumn: ComputedColumn<{ readonly duration_ms?: number }> = {
  title: "DURATION",
  cell: ({ duration_ms }) => (duration_ms === undefined ? undefined : formatDuration(duration_ms)),
};

/** Prints a left-aligned table, with `-` for an empty cell. */
export function printTable<Row>(columns: readonly Column<Row>[], rows: readonly Row[]): void {
  const lines = columns.map((column, position) => {
    const { title, cell, style }: ComputedColumn<Row> =
      typeof column === "string" ? { title: column.toUpperCase(), cell: (row) => row[column] } : column;
    const texts = [title, ...rows.map((row) => oneLine(String(cell(row) ?? "")) || "-")];
    const width =
      position === columns.length - 1 ? 0 : texts.reduce((widest, text) => Math.max(widest, text.length), 0) + 2;
    return texts.map((text, line) => {
      const row = rows[line - 1];
      return (
        terminal.paint(row === undefined ? "bold" : style?.(row), text) + " ".repeat(Math.max(0, width - text.length))
      );
    });
  });
  for (let line = 0; line <= rows.length; line++) terminal.print(lines.map((cells) => cells[line]).join(""));
}

/** Prints a table, or with `--json` a line of JSON for each row. */
export function printReport<Row extends object>(
  { json }: { readonly json?: boolean },
  columns: readonly Column<Row>[],
  rows: readonly Row[],
): void {
  if (json) for (const row of rows) terminal.json(row);
  else printTable(columns, rows);
}
