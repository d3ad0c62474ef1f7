// pandas and DuckDB guess a column's type from the values in one file, so it differs from day to day. These rules say
// when two such types are one. `python/freshet/_tables/table.py` has them too.

/** One table's column. */
export interface SeenColumn {
  readonly type: string;
  readonly origin: string;
  /** True if it has no value but null. */
  readonly isBlank: boolean;
  /** True if it may have an integer that a `DOUBLE` would round. */
  readonly isLarge: boolean;
}

/** The types that have integers which a `DOUBLE` would round. */
export const wideIntegers = ["BIGINT", "DECIMAL(38,0)"];
export const integers = ["TINYINT", "SMALLINT", "INTEGER", ...wideIntegers];

/**
 * What a column without values becomes, `DOUBLE` in pandas and `VARCHAR` in DuckDB and polars, and the types that it gives
 * way to, which are those that the same reader finds on other days.
 */
const givesWayTo = new Map([
  ["DOUBLE", /^(VARCHAR|BOOLEAN)$/],
  ["VARCHAR", /^(BOOLEAN|[A-Z]*INT|INTEGER|DOUBLE|DECIMAL\(\d+,\d+\)|DATE|TIME|TIMESTAMP( WITH TIME ZONE)?)$/],
]);

export const guessedTypes = [...givesWayTo.keys()];

/** Sorts the columns whose type is only a guess after the others. */
export const guessRank = ({ type, isBlank }: SeenColumn): number => (isBlank ? guessedTypes.indexOf(type) : -1);

export const isWholeAndDouble = (a: string, b: string): boolean =>
  [a, b].includes("DOUBLE") && [a, b].some((type) => integers.includes(type));

export const givesWay = ({ type, isBlank }: SeenColumn, other: string): boolean =>
  isBlank && givesWayTo.get(type)?.test(other) === true;
