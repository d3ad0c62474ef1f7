"""The description of a table that a function gets, and the rules for columns that all libraries share."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from freshet._errors import TaskError

NULL = '"NULL"'
WIDE_INTEGER = "DECIMAL(38,0)"
"""Parquet has no integer of more than 64 bits, so this type stands for one."""
DIGITS_MAX = 38
INTEGERS = ["TINYINT", "SMALLINT", "INTEGER", "BIGINT", WIDE_INTEGER]
DECIMAL = re.compile(r"DECIMAL\((\d+),(\d+)\)")
GIVES_WAY_TO = {
    "DOUBLE": re.compile("VARCHAR|BOOLEAN"),
    "VARCHAR": re.compile(r"BOOLEAN|[A-Z]*INT|INTEGER|DOUBLE|DECIMAL\(\d+,\d+\)|DATE|TIME|TIMESTAMP( WITH TIME ZONE)?"),
}
"""The types that libraries guess for a column without values. See `src/core/tables/guessed-types.ts`."""


class ColumnError(TaskError):
    def __init__(self, name: object, problem: str) -> None:
        super().__init__(f"the column {name!r} {problem}")


def clash(name: str, first: object, second: object) -> ColumnError:
    return ColumnError(name, f"is {first} in one part of the table, but {second} in another; give it one type")


def check_names(names: Iterable[object], column: str | None = None) -> None:
    """Refuses the names that SQL would change. With `column`, they are those of the fields of its values."""
    seen: set[str] = set()
    for name in names:
        if not isinstance(name, str):
            problem = "has a name that is not text; rename it, as with rename(columns=str)"
        elif name == "" or "\0" in name:
            problem = "has an empty name, or a null character in it; rename it"
        elif name.lower() in seen:
            problem = "appears twice, if case is ignored; rename one"
        else:
            seen.add(name.lower())
            continue
        if column is None:
            raise ColumnError(name, problem)
        raise ColumnError(column, f"has the field {name!r}, which {problem}")
    if not seen and column is None:
        raise TaskError("a table needs a column, even if it has no rows; name its columns, or call ctx.skip")
    if not seen:
        raise ColumnError(column, "has objects without fields, which Parquet cannot hold; use None for them")


def common_digits(name: str, decimals: Sequence[tuple[int, int]]) -> tuple[int, int]:
    """Returns the precision and the scale that hold the values of several."""
    scale = max(scale for _, scale in decimals)
    precision = max(precision - scale for precision, scale in decimals) + scale
    if precision > DIGITS_MAX:
        raise ColumnError(name, f"needs more than {DIGITS_MAX} digits for all parts of the table; give it one type")
    return precision, scale


def common_type(name: str, first: str, second: str) -> str:
    """Returns the SQL type that holds two exactly, by the rules of `src/core/tables/combine.ts`."""
    if first == second or NULL in (first, second):
        return second if first == NULL else first
    if first.endswith("[]") and second.endswith("[]"):
        return common_type(name, first[:-2], second[:-2]) + "[]"
    if {first, second} == {"INTEGER", "DOUBLE"}:
        return "DOUBLE"
    if first in INTEGERS and second in INTEGERS:
        return max(first, second, key=INTEGERS.index)
    decimals = [(int(found[1]), int(found[2])) for each in (first, second) if (found := DECIMAL.fullmatch(each))]
    if len(decimals) < 2:
        raise clash(name, first, second)
    return "DECIMAL({},{})".format(*common_digits(name, decimals))


def merged_type(name: str, tables: Sequence[Table]) -> str:
    seen = [(table.columns[name], name in table.blank) for table in tables if name in table.columns]
    fits_double = all(name in table.small for table in tables if table.columns.get(name) in INTEGERS)
    merged = NULL
    for kind, is_blank in sorted(seen, key=lambda each: (each[1], each == ("VARCHAR", True))):
        if fits_double and "DOUBLE" in (merged, kind) and (merged in INTEGERS or kind in INTEGERS):
            merged = "DOUBLE"
        elif not (is_blank and GIVES_WAY_TO[kind].fullmatch(merged)):
            merged = common_type(name, merged, kind)
    return merged


def merge_columns(tables: Sequence[Table]) -> dict[str, str]:
    names = dict.fromkeys(name for table in tables for name in table.columns)
    check_names(names)
    return {name: merged_type(name, tables) for name in names}


class Table:
    """A table whose files are on this machine."""

    def __init__(self, columns: dict[str, str], parts: list[dict[str, str]], library: str | None = None) -> None:
        self.columns = columns
        """DuckDB's name for the type of each column. It is empty while the pieces of a stream are being joined."""
        self.parts = parts
        self.library = library
        self.paths = [part["path"] for part in parts]
        self.labels = [f"_{label}" for label in ("partition", "key") if any(label in part for part in parts)]
        """The columns that no file has, and whose value is the same throughout each."""
        self.renamed: dict[str, str] = {}
        """The name that a column has now, by its name in the files, if it gave that up to a label."""
        self.blank: set[str] = set()
        """The columns that have only nulls, so that their type may be a guess."""
        self.is_mixed = False
        """Whether some files have a column without values, and as another type than the table."""
        self.small: set[str] = set()
        """The columns that are known to have no integer which a `DOUBLE` would round."""

    @staticmethod
    def described(description: Mapping[str, Any]) -> Table:
        columns = {column["name"]: column["type"] for column in description["columns"]}
        table = Table(columns, description["parts"], description.get("from"))
        table.renamed = {column["stored"]: column["name"] for column in description["columns"] if "stored" in column}
        table.blank = set(description.get("blank", ()))
        table.small = columns.keys() - description.get("large", ())
        table.is_mixed = any("mixed" in column for column in description["columns"])
        return table

    @staticmethod
    def joined(tables: Sequence[Table]) -> Table:
        libraries = {table.library for table in tables}
        parts = [part for table in tables for part in table.parts]
        whole = Table(merge_columns(tables), parts, libraries.pop() if len(libraries) == 1 else None)
        whole.is_mixed = any(whole.gave_way(name, table.columns[name]) for table in tables for name in table.blank)
        return whole

    def names(self, of_files: Iterable[Iterable[str]]) -> list[str]:
        names = list(self.columns or dict.fromkeys(name for names in of_files for name in names))
        check_names(names)
        return names

    def stored(self, name: str) -> str:
        return next((stored for stored, now in self.renamed.items() if now == name), name)

    def gave_way(self, name: str, kind: str | None) -> bool:
        """Checks whether a file's `kind` for a column is a guess that the table's type has replaced."""
        return kind in GIVES_WAY_TO and self.columns.get(name, kind) not in (kind, "JSON")

    def digits(self, name: str) -> tuple[int, int] | None:
        found = DECIMAL.fullmatch(self.columns[name])
        return (int(found[1]), int(found[2])) if found else None

    def label(self, name: str, part: Mapping[str, str]) -> str | datetime.date | None:
        text = part.get(name[1:])
        if text is None or name == "_key":
            return text
        if self.columns[name] == "DATE":
            return datetime.date.fromisoformat(text)
        return datetime.datetime.fromisoformat(text.replace("Z", "+00:00"))
