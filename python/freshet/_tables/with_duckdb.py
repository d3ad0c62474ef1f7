"""Reads and writes tables with DuckDB, by the rules of `scan.ts` and `exact-types.ts` in `src/execution/sql/`."""

from __future__ import annotations

import re
from collections.abc import Callable
from importlib import import_module
from typing import Any

from freshet._tables.table import NULL, WIDE_INTEGER, ColumnError, Table, check_names, merge_columns

duckdb: Any = import_module("duckdb")

QUOTED = r""""(?:[^"]|"")*"|'(?:[^']|'')*'"""
TYPE_WORD = re.compile(QUOTED + r"""|\b(DECIMAL\(38,0\)|TIME WITH TIME ZONE|[A-Z_]+\b)(?! (?!WITH)[A-Z"])""")
"""Matches a type's words, but not the names of its fields or the values of an enum."""
WIDE_INTEGERS = dict.fromkeys(["HUGEINT", "UHUGEINT", "BIGNUM", "VARINT"], WIDE_INTEGER)
UNFIT = {
    "INTERVAL": "store a number of seconds, with epoch(…)",
    "TIME WITH TIME ZONE": "cast it to TIME or VARCHAR",
    "UNION": "cast it to JSON, or select its members",
    "BIT": "cast it to VARCHAR or BLOB",
}
VERSION = [int(number) for number in re.findall(r"\d+", duckdb.__version__)]
HAS_NAN_OPTION = VERSION >= [1, 3, 1]
EXACTLY = "hive_partitioning = false" + (", can_have_nan = true" if HAS_NAN_OPTION else "")


def sql_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def sql_text(text: str | None) -> str:
    return "NULL" if text is None else "'" + text.replace("'", "''") + "'"


def read_files(paths: list[str], options: str = "") -> str:
    """Returns the call that reads some files. DuckDB takes every path for a pattern."""
    literals = ", ".join(sql_text(re.sub(r"[*?[]", r"[\g<0>]", path)) for path in paths)
    return f"read_parquet([{literals}], {EXACTLY}{options})"


def with_words(kind: str, replacements: dict[str, str]) -> str:
    return TYPE_WORD.sub(lambda found: replacements.get(found[1], found[0]), kind)


def columns_of(relation: Any) -> dict[str, str]:
    check_names(relation.columns)
    return dict(zip(relation.columns, map(str, relation.types), strict=True))


def union_of(table: Table) -> str:
    if not table.is_mixed or VERSION < [1, 4]:
        return "union_by_name = true"
    kinds = {sql_text(table.stored(name)): kind for name, kind in table.columns.items() if name not in table.labels}
    fields = (f"{name}: {{name: {name}, type: {sql_text(kind)}, default_value: NULL}}" for name, kind in kinds.items())
    return f"schema = MAP {{{', '.join(fields)}}}"


def select_from(table: Table, replacements: dict[str, str]) -> str:
    columns = table.columns or merge_columns(
        [Table(columns_of(duckdb.sql(f"FROM {read_files([path])}")), []) for path in table.paths]
    )
    # The name of the column for each row's file must be no other column's.
    file = "file_" + "_" * max(map(len, columns))
    options = f", {union_of(table)}" + (f", filename = {sql_text(file)}" if table.labels else "")
    rows = f"FROM {read_files(table.paths, options)}" if table.paths else "WHERE false"
    in_files = duckdb.sql(rows).columns if table.paths else []

    def value(name: str, kind: str) -> str:
        if name not in table.labels:
            column = sql_name(table.stored(name)) if table.stored(name) in in_files else "NULL"
            return column if NULL in kind else f"CAST({column} AS {with_words(kind, replacements)})"
        labels = ", ".join(sql_text(part.get(name[1:])) for part in table.parts)
        return f"MAP([{', '.join(map(sql_text, table.paths))}], CAST([{labels}] AS {kind}[]))[{file}]"

    selected = ", ".join(f"{value(name, kind)} AS {sql_name(name)}" for name, kind in columns.items())
    return f"SELECT {selected} {rows}"


def read(table: Table) -> Any:
    """Returns a relation of the default connection, since a query in `duckdb.sql` can name only those."""
    return duckdb.sql(select_from(table, {WIDE_INTEGER: "HUGEINT"}))


def beyond_python(value: str, kind: Any, depth: int = 0) -> str | None:
    """Returns the condition that a value has a date which DuckDB would hand to Python as text, or as another date."""
    if kind.id == "date" or kind.id.startswith("timestamp"):
        return f"NOT coalesce(year({value}) BETWEEN 1 AND 9999, {value} IS NULL)"
    if kind.id == "struct":
        fields = (beyond_python(f"({value})[{sql_text(name)}]", each, depth) for name, each in kind.children)
        return " OR ".join(filter(None, fields)) or None
    if kind.id == "map":
        return beyond_python(f"map_entries({value})", duckdb.list_type(duckdb.struct_type(dict(kind.children))), depth)
    item = beyond_python(f"x{depth}", kind.child, depth + 1) if kind.id == "list" else None
    return item and f"list_contains([{item} FOR x{depth} IN {value}], true)"


def read_rows(table: Table) -> list[dict[str, Any]]:
    relation = read(table)
    for name, kind in zip(relation.columns, relation.types, strict=True):
        beyond = beyond_python("cell", kind)
        if beyond and relation.project(f"{sql_name(name)} AS cell").filter(beyond).limit(1).fetchall():
            raise ColumnError(name, "has a value that Python's own types cannot hold: an infinite or very distant date")
    for name, kind in table.columns.items():
        coarse = with_words(kind, {"TIMESTAMP_NS": "TIMESTAMP", "TIMESTAMPTZ_NS": "TIMESTAMPTZ", "TIME_NS": "TIME"})
        column = sql_name(name)
        changes = f"CAST(CAST({column} AS {coarse}) AS {kind}) != {column}"
        if coarse != kind and relation.filter(changes).limit(1).fetchall():
            raise ColumnError(name, "has nanoseconds that would be lost; round it to microseconds")
    return [dict(zip(table.columns, row, strict=True)) for row in relation.fetchall()]


def of_rows(rows: list[dict[str, Any]]) -> Any:
    from freshet._tables.libraries import adapter

    return duckdb.from_arrow(adapter("arrow").of_rows(rows))


def write(relation: Any, path: str) -> None:
    selected, wide = [], []
    for name, kind in columns_of(relation).items():
        for word in TYPE_WORD.findall(kind):
            if word in UNFIT:
                raise ColumnError(name, f"has the type {word}, which Parquet cannot hold exactly; {UNFIT[word]}")
        # DuckDB would write wide integers as floating-point numbers.
        column, stored = sql_name(name), with_words(kind, WIDE_INTEGERS)
        selected.append(column if stored == kind else f"CAST({column} AS {stored}) AS {column}")
        wide += [] if stored == kind else [name]
    try:
        (relation.project(", ".join(selected)) if wide else relation).write_parquet(path)
    except duckdb.ConversionException as error:
        if not wide or WIDE_INTEGER not in str(error):
            raise
        named = next((name for name in wide if f"column {name}" in str(error)), wide[0])
        raise ColumnError(named, f"has an integer of too many digits: {error}") from None


class Writer:
    def __init__(self, next_path: Callable[[], str]) -> None:
        self.next_path = next_path
        self.is_unordered = True

    def add(self, value: Any) -> None:
        write(value, self.next_path())
        query = value.sql_query()
        self.is_unordered = self.is_unordered and bool(query) and not re.search(r"(?i)\border\s+by\b", query)

    def close(self) -> None:
        """Each file is complete once it is written."""


def merge(table: Table, path: str) -> None:
    with duckdb.connect() as connection:
        connection.sql(select_from(table, {})).write_parquet(path)


def sample(value: Any, count: int) -> tuple[int, list[dict[str, Any]]]:
    first = value.limit(count).project("CAST(COLUMNS(*) AS VARCHAR)").fetchall()
    return len(value), [dict(zip(value.columns, row, strict=True)) for row in first]
