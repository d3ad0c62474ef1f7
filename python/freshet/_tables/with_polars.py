"""Reads and writes tables with polars, which needs no other package."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from importlib import import_module
from itertools import groupby
from typing import Any

from freshet._errors import TaskError
from freshet._tables.libraries import adapter
from freshet._tables.table import DIGITS_MAX, NULL, ColumnError, Table, check_names, clash, common_digits

pl: Any = import_module("polars")

WIDE_INTEGER = pl.Decimal(DIGITS_MAX, 0)
INTEGERS = [pl.Int8, pl.Int16, pl.Int32, pl.Int64, WIDE_INTEGER]
UNITS = ["ms", "us", "ns"]
SCANNED_APART = 32
"""The most files of one schema that get a scan each. polars runs all scans at once, each with a thread and a file."""
TYPES = {
    **{"BOOLEAN": pl.Boolean, "INTEGER": pl.Int32, "BIGINT": pl.Int64, "DOUBLE": pl.Float64},
    **{"VARCHAR": pl.String, "DATE": pl.Date, "TIMESTAMP": pl.Datetime("us")},
    "TIMESTAMP WITH TIME ZONE": pl.Datetime("us", "UTC"),
}
"""The types of columns that no file has: labels, and those that only other partitions have."""


def with_leaves(kind: Any, change: Callable[[Any], Any]) -> Any:
    """Applies `change` to a type and to each type within it, innermost first."""
    if isinstance(kind, pl.List):
        kind = pl.List(with_leaves(kind.inner, change))
    elif isinstance(kind, pl.Array):
        kind = pl.Array(with_leaves(kind.inner, change), kind.size)
    elif isinstance(kind, pl.Struct):
        kind = pl.Struct({field.name: with_leaves(field.dtype, change) for field in kind.fields})
    return change(kind)


def replaced(kind: Any, old: Any, new: Any) -> Any:
    return with_leaves(kind, lambda leaf: new if leaf == old else leaf)


def common_type(name: str, first: Any, second: Any) -> Any:
    """Returns the type that holds the values of two exactly. The supertypes of polars include floats and text."""
    both = (first, second)

    def are(*classes: Any) -> bool:
        return all(isinstance(each, classes) for each in both)

    if first == second or pl.Null in both:
        return second if first == pl.Null else first
    if are(pl.String, pl.Categorical, pl.Enum):
        return pl.String()
    if first in INTEGERS and second in INTEGERS:
        return max(both, key=INTEGERS.index)
    if are(pl.Decimal):
        return pl.Decimal(*common_digits(name, [(each.precision, each.scale) for each in both]))
    if are(pl.Float32, pl.Float64) or (pl.Int32 in both and pl.Float64 in both):
        return pl.Float64()
    if are(pl.Datetime) and (first.time_zone is None) == (second.time_zone is None):
        zone = first.time_zone if first.time_zone == second.time_zone else "UTC"
        return pl.Datetime(max(first.time_unit, second.time_unit, key=UNITS.index), zone)
    if are(pl.List, pl.Array):
        return pl.List(common_type(name, first.inner, second.inner))
    if are(pl.Struct) and [each.name for each in first.fields] == [each.name for each in second.fields]:
        pairs = zip(first.fields, second.fields, strict=True)
        return pl.Struct({a.name: common_type(name, a.dtype, b.dtype) for a, b in pairs})
    raise clash(name, first, second)


def guessed_type(kind: Any) -> str | None:
    """Returns the SQL name of a type that a column without values may have been given."""
    is_text = isinstance(kind, (pl.String, pl.Categorical, pl.Enum))
    return "VARCHAR" if is_text else "DOUBLE" if kind == pl.Float64 else None


def select(frame: Any, columns: dict[str, Any]) -> Any:
    """Selects under plain names, since polars takes `*` or `^a$` for a pattern, before version 2 even in `pl.nth`."""
    plain = frame.rename({name: f"in{at}" for at, name in enumerate(frame.collect_schema())})
    selected = plain.select(column.alias(f"out{at}") for at, column in enumerate(columns.values()))
    return selected.rename({f"out{at}": name for at, name in enumerate(columns)})


def cast(frame: Any, kinds: dict[str, Any]) -> Any:
    schema = frame.collect_schema()
    if all(kinds.get(name, kind) == kind for name, kind in schema.items()):
        return frame
    return select(frame, {name: pl.nth(at).cast(kinds.get(name, schema[name])) for at, name in enumerate(schema)})


def as_declared(column: Any, kind: Any, declared: str | None) -> Any:
    """Converts the types that polars lacks, and reads as bytes."""
    if kind != pl.Binary or declared not in ("UUID", "JSON"):
        return column
    if declared == "JSON":
        return column.cast(pl.String)
    return column.bin.encode("hex").str.replace("(.{8})(.{4})(.{4})(.{4})", "${1}-${2}-${3}-${4}-")


def scan_file(path: str) -> Any:
    file = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    try:
        file.collect_schema()
    except pl.exceptions.PanicException:
        # polars knows no time zone such as +05:30, which a table from pandas or Arrow may have.
        return pl.from_arrow(adapter("arrow").read_without_offsets(path)).lazy()
    return file


def scan_together(table: Table, paths: list[str]) -> Any:
    """Scans files of one schema at once, with each row's path as the last column. Returns `None` if polars cannot."""
    column = "_" * (1 + max(map(len, [*table.columns, *table.renamed])))
    files = pl.scan_parquet(paths, glob=False, hive_partitioning=False, include_file_paths=column)
    try:
        files.collect_schema()
    except pl.exceptions.PanicException:
        return None
    return files.rename(table.renamed, strict=False)


def scan(table: Table) -> Any:
    files = list(map(scan_file, table.paths))
    if table.renamed:
        files = [file.rename(table.renamed, strict=False) for file in files]
    schemas = [file.collect_schema() for file in files]
    names = table.names(schemas)

    def type_of(name: str) -> Any:
        kinds = [schema[name] for schema in schemas if name in schema]
        if not kinds or name in table.labels or table.columns.get(name) == NULL:
            digits = table.digits(name)
            return pl.Decimal(*digits) if digits else TYPES.get(table.columns[name], pl.Null)
        if table.columns.get(name) == "DOUBLE":
            # The table has this type only if all of its integers fit.
            return pl.Float64()
        kinds = [kind for kind in kinds if not table.gave_way(name, guessed_type(kind))] or kinds
        if table.columns and table.columns[name] not in ("INTEGER", "BIGINT"):
            # polars reads DuckDB's column of only nulls as `Int32`.
            kinds = [kind for kind in kinds if kind != pl.Int32] or kinds
        return reduce(partial(common_type, name), kinds)

    kinds = {name: type_of(name) for name in names}

    def conformed(file: Any, schema: Any, parts: list[dict[str, str]]) -> Any:
        places = {name: at for at, name in enumerate(schema)}

        def column(name: str, kind: Any) -> Any:
            if name in table.labels and len(parts) > 1:
                labels = {part["path"]: table.label(name, part) for part in parts}
                value = pl.nth(len(schema)).replace_strict(labels, return_dtype=kind)
            elif name in table.labels or name not in places or kind == pl.Null:
                value = pl.repeat(table.label(name, parts[0]) if name in table.labels else None, pl.len(), dtype=kind)
            elif schema[name] == pl.Int32 and not kind.is_numeric():
                value = pl.repeat(None, pl.len(), dtype=kind)
            elif schema[name] != kind and table.gave_way(name, guessed_type(schema[name])):
                value = pl.repeat(None, pl.len(), dtype=kind)
            else:
                value = pl.nth(places[name]) if schema[name] == kind else pl.nth(places[name]).cast(kind)
            return as_declared(value, kind, table.columns.get(name))

        is_same = list(schema.items()) == list(kinds.items()) and not table.labels and len(parts) == 1
        if is_same and not {"UUID", "JSON"} & set(table.columns.values()):
            return file
        return select(file, {name: column(name, kind) for name, kind in kinds.items()})

    frames: list[Any] = []
    for _, alike in groupby(range(len(files)), lambda at: list(schemas[at].items())):
        places = list(alike)
        paths = [table.paths[at] for at in places]
        is_many = len(paths) > SCANNED_APART and len(set(paths)) == len(paths) and table.columns
        together = scan_together(table, paths) if is_many else None
        if together is None:
            frames.extend(conformed(files[at], schemas[at], [table.parts[at]]) for at in places)
        else:
            frames.append(conformed(together, schemas[places[0]], [table.parts[at] for at in places]))
    frames = frames or [pl.LazyFrame(schema=kinds)]
    return frames[0] if len(frames) == 1 else pl.concat(frames)


def fits(frame: Any, at: int, kind: Any) -> bool:
    try:
        select(frame, {"cast": pl.nth(at).cast(kind)}).collect()
    except (pl.exceptions.InvalidOperationError, pl.exceptions.ComputeError):
        return False
    return True


def read_lazily(table: Table) -> Any:
    frame, integers = scan(table), {}
    for at, (name, kind) in enumerate(frame.collect_schema().items()):
        if (narrow := replaced(kind, WIDE_INTEGER, pl.Int64())) != kind:
            integers[name] = narrow if fits(frame, at, narrow) else replaced(kind, WIDE_INTEGER, pl.Int128())
    return cast(frame, integers)


def read(table: Table) -> Any:
    return read_lazily(table).collect()


def check_exact(column: Any, kind: Any) -> None:
    if kind != column.dtype and not column.cast(kind).cast(column.dtype).equals(column):
        raise ColumnError(column.name, "has nanoseconds that would be lost; round it to microseconds")


def in_microseconds(kind: Any) -> Any:
    if isinstance(kind, pl.Datetime):
        return pl.Datetime("us", kind.time_zone)
    return pl.Duration("us") if kind == pl.Duration else kind


def read_rows(table: Table) -> list[dict[str, Any]]:
    frame = read(table)
    for column in frame.get_columns():
        check_exact(column, with_leaves(column.dtype, in_microseconds))
        if column.dtype == pl.Time:
            check_exact(column.cast(pl.Int64).cast(pl.Duration("ns")), pl.Duration("us"))
    try:
        rows: list[dict[str, Any]] = frame.to_dicts()
    except (ValueError, pl.exceptions.PanicException) as error:
        raise TaskError(f"the table has a value that Python's own types cannot hold: {error}") from None
    return rows


def type_of_json(name: str, values: list[Any]) -> Any:
    """Returns the type that holds some values exactly. polars would go by the first, and convert the others to it."""
    present = [value for value in values if value is not None]
    kinds = set(map(type, present))
    if kinds == {int, float}:
        if any(type(value) is int and float(value) != value for value in present):
            raise ColumnError(name, "mixes floats with an integer that no float equals; give it one type")
        return pl.Float64
    if len(kinds) > 1:
        raise ColumnError(name, f"mixes {' and '.join(sorted(kind.__name__ for kind in kinds))}; give it one type")
    if kinds == {list}:
        return pl.List(type_of_json(name, [item for value in present for item in value]))
    if kinds == {dict}:
        keys = dict.fromkeys(key for value in present for key in value)
        return pl.Struct({key: type_of_json(name, [value.get(key) for value in present]) for key in keys})
    if kinds == {int}:
        if max(map(abs, present)) >= 10**DIGITS_MAX:
            raise ColumnError(name, f"has an integer of more than {DIGITS_MAX} digits; convert it to text")
        return pl.Int64 if min(present) >= -(2**63) and max(present) < 2**63 else pl.Int128
    return pl.Series(present[:1]).dtype


def of_rows(rows: list[dict[str, Any]]) -> Any:
    columns = {name: [row.get(name) for row in rows] for name in dict.fromkeys(name for row in rows for name in row)}
    # Only without `strict` does polars take an integer for a float inside a list or a dict.
    return pl.DataFrame(
        [pl.Series(name, values, type_of_json(name, values), strict=False) for name, values in columns.items()]
    )


def stored_leaf(name: str, kind: Any) -> Any:
    if isinstance(kind, pl.Struct):
        check_names((field.name for field in kind.fields), name)
    if kind == pl.Object:
        raise ColumnError(name, "holds Python objects, which Parquet cannot; give it one of polars' own types")
    # SQL would see wide integers as bytes. It sees a duration as a bare number, so all must have one unit.
    return WIDE_INTEGER if str(kind) in ("Int128", "UInt128") else pl.Duration("us") if kind == pl.Duration else kind


def write(frame: Any, path: str) -> None:
    schema = frame.collect_schema()
    check_names(schema)
    kinds = {name: with_leaves(kind, partial(stored_leaf, name)) for name, kind in schema.items()}
    if any(kinds[name] != kind for name, kind in schema.items()):
        frame = frame.lazy().collect()
        for column in frame.get_columns():
            try:
                check_exact(column, kinds[column.name])
            except (pl.exceptions.InvalidOperationError, pl.exceptions.ComputeError):
                raise ColumnError(column.name, f"has a value that does not fit {kinds[column.name]}") from None
        frame = cast(frame, kinds)
    if isinstance(frame, pl.LazyFrame):
        frame.sink_parquet(path)
    else:
        frame.write_parquet(path)


class Writer:
    is_unordered = False

    def __init__(self, next_path: Callable[[], str]) -> None:
        self.next_path = next_path

    def add(self, value: Any) -> None:
        write(value, self.next_path())

    def close(self) -> None:
        """Each file is complete once it is written."""


def merge(table: Table, path: str) -> None:
    write(scan(table), path)


def sample(value: Any, count: int) -> tuple[int, list[dict[str, Any]]]:
    frame = value.lazy().collect()
    return frame.height, frame.head(count).to_dicts()
