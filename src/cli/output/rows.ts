// Formats the rows of a query, a batch at a time, so that a result of any size takes little memory.
import type { Rows } from "../../execution/sql/reading/session.js";
import { unprintable } from "../../util/text.js";
import { terminal } from "./terminal.js";

type Cells = readonly (string | null)[];

/** Returns the text of a batch. The first call, which is made even without rows, also returns any heading. */
export type RowFormat = (columns: Rows["columns"]) => (rows: readonly Cells[], isFirst: boolean) => string;

/** A longer cell does not widen its column for the other rows. */
const widthMax = 60;
/** How many rows a table reads before it prints its heading. */
const alignedRows = 1000;

const asEscape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
const shortEscapes: Readonly<Record<string, string>> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };
const lines = (texts: readonly string[]): string => texts.map((text) => `${text}\n`).join("");

/** Writes the characters that would break a line or control a terminal as escapes. */
export const printable = (text: string): string =>
  text.replace(unprintable, (character) => shortEscapes[character] ?? asEscape(character));

export const asTable: RowFormat = (columns) => {
  const shown = (cell: string | null): string => (cell === null ? "NULL" : printable(cell));
  const titles = columns.map(({ name }) => shown(name));
  let widths = titles.map(({ length }) => length);
  const line = (texts: readonly string[]): string =>
    texts
      .map((text, at) => {
        if (columns[at]?.isNumber) return text.padStart(widths[at] ?? 0);
        return at === texts.length - 1 ? text : text.padEnd(widths[at] ?? 0);
      })
      .join("  ");
  return (rows, isFirst) => {
    const texts = rows.map((row) => row.map(shown));
    widths = widths.map((width, at) =>
      texts.reduce((widest, row) => Math.max(widest, Math.min(row[at]?.length ?? 0, widthMax)), width),
    );
    return lines([...(isFirst ? [terminal.paint("bold", line(titles))] : []), ...texts.map(line)]);
  };
};

function csvCell(cell: string | null, isNumber: boolean): string {
  if (cell === null || isNumber) return cell ?? "";
  const plain = cell.replace(/\r(?!\n)|[^\P{Cc}\n\r\t]/gu, asEscape);
  // A spreadsheet would run the cell as a formula.
  const text = /^\s*[=+\-@＝＋－＠]|^[\t\r]/.test(plain) ? `'${plain}` : plain;
  // Some spreadsheets split cells at semicolons or tabs.
  return /[",;\t\r\n]|^$|^\s|\s$/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

export const asCsv: RowFormat = (columns) => (rows, isFirst) =>
  lines([
    ...(isFirst ? [columns.map(({ name }) => csvCell(name, false)).join()] : []),
    ...rows.map((row) => row.map((cell, at) => csvCell(cell, columns[at]?.isNumber === true)).join()),
  ]);

/** Puts a cell's JSON on one line, and quotes the numbers that JSON does not have. */
function jsonCell(cell: string | null): string {
  if (cell === null || !/NaN|Inf|[\n\r\t]/i.test(cell)) return cell ?? "null";
  return cell.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|(-?(?:NaN|Inf(?:inity)?))|\s+/gi, (whole, word) =>
    word ? `"${word}"` : whole.trim(),
  );
}

/** Takes cells that are JSON already, which keeps their numbers exact. */
export const asJsonLines: RowFormat = (columns) => {
  const taken = new Set<string>();
  const keys = columns.map(({ name }) => {
    let key = name;
    for (let count = 1; taken.has(key) || (key !== name && columns.some((each) => each.name === key)); count++)
      key = `${name}_${count}`;
    taken.add(key);
    return JSON.stringify(key);
  });
  const line = (row: Cells): string =>
    `{${row.map((cell, at) => `${keys[at]}:${jsonCell(cell)}`).join()}}`.replace(unprintable, asEscape);
  return (rows) => lines(rows.map(line));
};

/** Joins the first batches. Each partition's rows come in their own batch, and the first decides the heading's widths. */
async function* withLongStart(batches: Rows["batches"]): AsyncGenerator<readonly Cells[]> {
  let start: readonly Cells[] | undefined = [];
  for await (const rows of batches) {
    const joined: readonly Cells[] = start ? [...start, ...rows] : rows;
    start = start && joined.length < alignedRows ? joined : undefined;
    if (!start) yield joined;
  }
  if (start) yield start;
}

export async function printRows({ columns, batches }: Rows, format: RowFormat): Promise<void> {
  const textOf = format(columns);
  let isFirst = true;
  for await (const rows of format === asTable ? withLongStart(batches) : batches) {
    if (!(await terminal.stream(textOf(rows, isFirst)))) return;
    isFirst = false;
  }
  if (isFirst) terminal.write(textOf([], true));
}
