import type { ReactNode } from "react";
import type { Listing } from "../api/client.js";
import { Loaded, More } from "./loaded.js";

export interface Column<Row> {
  readonly title: string;
  readonly cell: (row: Row) => ReactNode;
  /** A `wide` column takes the remaining width. */
  readonly kind?: "number" | "wide";
}

interface Props<Row> {
  readonly label: string;
  readonly listing: Listing<Row>;
  readonly columns: readonly Column<Row>[];
  readonly keyOf: (row: Row) => string | number;
  readonly empty: ReactNode;
}

/** A paginated table. On a phone, each row becomes a card whose fields are labelled from `data-title`. */
export function Table<Row>({ label, listing, columns, keyOf, empty }: Props<Row>) {
  const show = (rows: readonly Row[]): ReactNode => (
    <div className="panel table">
      <table aria-label={label}>
        <thead>
          <tr>
            {columns.map(({ title, kind }) => (
              <th key={title} scope="col" className={kind}>
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={keyOf(row)}>
              {columns.map(({ title, cell, kind }) => (
                <td key={title} className={kind} data-title={title}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      <More listing={listing} />
    </div>
  );
  return <Loaded result={listing}>{(rows) => (rows.length > 0 ? show(rows) : empty)}</Loaded>;
}
