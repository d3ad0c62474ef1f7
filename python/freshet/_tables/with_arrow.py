"""Reads and writes tables with pyarrow."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from functools import partial, reduce
from importlib import import_module
from typing import Any

from freshet._tables.arrow_types import (
    WIDE_INTEGER,
    cast,
    common_type,
    guessed_type,
    has_leaf,
    is_list,
    narrowed,
    pa,
    stored_type,
    with_leaves,
)
from freshet._tables.table import ColumnError, Table, check_names

parquet: Any = import_module("pyarrow.parquet")

NOTE = b"freshet.pandas"
"""The key of a field's metadata that says how pandas held the column."""
THREADED_BYTES = 1 << 20
"""For a smaller row group, handing its columns to threads costs more than reading them."""
TYPES = {
    **{"BOOLEAN": pa.bool_(), "INTEGER": pa.int32(), "BIGINT": pa.int64(), "DOUBLE": pa.float64()},
    **{"VARCHAR": pa.string(), "DATE": pa.date32(), "TIMESTAMP": pa.timestamp("us")},
    "TIMESTAMP WITH TIME ZONE": pa.timestamp("us", "UTC"),
}
"""The types of columns that no file has: labels, and those that only other partitions have."""


def schema_of(path: str) -> Any:
    with parquet.ParquetFile(path) as file:
        return file.schema_arrow


def batches_of(path: str, columns: list[str] | None = None) -> Iterator[Any]:
    with parquet.ParquetFile(path) as file:
        # A batch of nested dictionaries cannot span row groups.
        for group in range(file.num_row_groups):
            is_large = file.metadata.row_group(group).total_byte_size > THREADED_BYTES
            yield from file.iter_batches(row_groups=[group], columns=columns, use_threads=is_large)


def is_blank(path: str, name: str) -> bool:
    return all(batch.column(name).null_count == batch.num_rows for batch in batches_of(path, [name]))


def fits(paths: list[str], name: str, kind: Any) -> bool:
    try:
        for path in paths:
            for batch in batches_of(path, [name]):
                cast(name, batch.column(name), kind)
    except ColumnError:
        return False
    return True


def note_in(field: Any) -> dict[str, Any]:
    note: dict[str, Any] = json.loads((field.metadata or {}).get(NOTE, "{}"))
    return note


def common_field(name: str, fields: list[Any]) -> Any:
    typed = [field for field in fields if not pa.types.is_null(field.type)] or fields
    kind = reduce(partial(common_type, name), (field.type for field in typed))
    if all(field.metadata == typed[0].metadata for field in typed):
        return pa.field(name, kind, metadata=typed[0].metadata)
    first, *others = map(note_in, typed)
    shared = {key: value for key, value in first.items() if all(other.get(key) == value for other in others)}
    if pa.types.is_dictionary(kind):
        # Two orders of categories do not make one.
        kind = pa.dictionary(pa.int32(), pa.string())
    return pa.field(name, kind, metadata={NOTE: json.dumps(shared)})


class Scan:
    """The files of a table under one schema."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.schemas = [schema_of(path) for path in table.paths]
        self.fields = [self.field(name) for name in table.names(schema.names for schema in self.schemas)]

    def field(self, name: str) -> Any:
        stored = self.table.stored(name)
        fields = [each.field(stored) for each in self.schemas if each.get_field_index(stored) >= 0]
        if not self.table.columns and len({each.type for each in fields}) > 1:
            fields = self.without_guesses(name) or fields
        if fields and name not in self.table.labels:
            fields = [each for each in fields if not self.table.gave_way(name, guessed_type(each.type))] or fields
            if self.table.columns.get(name) == "DOUBLE":
                # The table has this type only if all of its integers fit.
                fields = [each for each in fields if each.type == pa.float64()] or [pa.field(name, pa.float64())]
            return common_field(name, fields)
        digits = self.table.digits(name)
        return pa.field(name, pa.decimal128(*digits) if digits else TYPES.get(self.table.columns[name], pa.null()))

    def without_guesses(self, name: str) -> list[Any]:
        """Returns a column's fields in the pieces of a stream, whose types pandas guesses from each chunk's values."""
        pieces = [
            (schema.field(name), path)
            for path, schema in zip(self.table.paths, self.schemas, strict=True)
            if name in schema.names and not (guessed_type(schema.field(name).type) and is_blank(path, name))
        ]
        doubles = [field for field, _ in pieces if field.type == pa.float64()]
        others = [(field, path) for field, path in pieces if field.type != pa.float64()]
        if doubles and all(field.type == pa.int64() and fits([path], name, pa.float64()) for field, path in others):
            return doubles
        return [field for field, _ in pieces]

    def with_integers(self) -> Scan:
        """Turns wide integers into those of 64 bits, in each column where all fit."""
        self.fields = [self.narrowed(field) for field in self.fields]
        return self

    def narrowed(self, field: Any) -> Any:
        name, kind = self.table.stored(field.name), narrowed(field.type)
        if kind == field.type:
            return field
        paths = [path for path, schema in zip(self.table.paths, self.schemas, strict=True) if name in schema.names]
        return field.with_type(kind) if fits(paths, name, kind) else field

    def without_notes(self) -> Scan:
        self.fields = [field.remove_metadata() if NOTE in (field.metadata or ()) else field for field in self.fields]
        return self

    def columns(self, rows: Any, part: dict[str, str]) -> list[Any]:
        own = set(rows.schema.names)

        def column(name: str, kind: Any) -> Any:
            if name in self.table.labels:
                return pa.repeat(pa.scalar(self.table.label(name, part), kind), rows.num_rows)
            stored = self.table.stored(name)
            return cast(name, rows.column(stored), kind) if stored in own else pa.nulls(rows.num_rows, kind)

        return [column(field.name, field.type) for field in self.fields]

    def reader(self) -> Any:
        schema = pa.schema(self.fields)
        batches = (
            pa.RecordBatch.from_arrays(self.columns(batch, part), schema=schema)
            for part in self.table.parts
            for batch in batches_of(part["path"])
        )
        return pa.RecordBatchReader.from_batches(schema, batches)

    def whole(self) -> Any:
        return self.reader().read_all()


def read(table: Table) -> Any:
    return Scan(table).with_integers().without_notes().whole()


def read_lazily(table: Table) -> Any:
    return Scan(table).with_integers().without_notes().reader()


def read_without_offsets(path: str) -> Any:
    """Reads a file, with UTC for each time zone that is only an offset."""

    def in_utc(kind: Any) -> Any:
        return pa.timestamp(kind.unit, "UTC") if (getattr(kind, "tz", None) or "").startswith(("+", "-")) else kind

    whole = Scan(Table({}, [{"path": path}])).whole()
    return whole.cast(pa.schema(field.with_type(with_leaves(field.type, in_utc)) for field in whole.schema))


def as_python(value: Any, kind: Any) -> Any:
    """Turns the wide integers within a value into `int`, and its maps into dicts."""
    if value is None or kind == WIDE_INTEGER:
        return value if value is None else int(value)
    if pa.types.is_map(kind):
        pairs = [(as_python(key, kind.key_type), as_python(item, kind.item_type)) for key, item in value]
        return pairs if pa.types.is_nested(kind.key_type) else dict(pairs)
    if pa.types.is_struct(kind):
        return {field.name: as_python(value[field.name], field.type) for field in kind}
    return [as_python(each, kind.value_type) for each in value] if is_list(kind) else value


def values_of(name: str, column: Any) -> list[Any]:
    """Returns a column as Python's own values."""
    try:
        # Arrow would drop the nanoseconds of a time of day, where a cast refuses to.
        kind = with_leaves(column.type, lambda leaf: pa.time64("us") if leaf == pa.time64("ns") else leaf)
        column = cast(name, column, kind)
        values: list[Any] = column.to_pylist()
    except (ValueError, OverflowError) as error:
        raise ColumnError(name, f"has a value that Python's own types cannot hold: {error}") from None
    if has_leaf(column.type, lambda leaf: leaf == WIDE_INTEGER or pa.types.is_map(leaf)):
        return [as_python(value, column.type) for value in values]
    return values


def read_rows(table: Table) -> list[dict[str, Any]]:
    whole = Scan(table).whole()
    names = whole.column_names
    columns = map(values_of, names, whole.columns)
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def of_rows(rows: list[dict[str, Any]]) -> Any:
    from freshet._tables.objects import array_of

    names = dict.fromkeys(name for row in rows for name in row)
    return pa.table({name: array_of(name, [row.get(name) for row in rows]) for name in names})


def storable(rows: Any) -> Any:
    """Returns a table or a batch in the types that are stored, and without what does not describe its columns."""
    check_names(rows.schema.names)
    fields = [field.with_type(stored_type(field.name, field.type)) for field in rows.schema]
    columns = [cast(field.name, column, field.type) for field, column in zip(fields, rows.columns, strict=True)]
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))


def open_file(path: str, schema: Any) -> Any:
    try:
        return parquet.ParquetWriter(path, schema)
    except pa.ArrowNotImplementedError:
        for field in schema:
            try:
                parquet.ParquetWriter(pa.BufferOutputStream(), pa.schema([field])).close()
            except pa.ArrowNotImplementedError:
                raise ColumnError(field.name, f"has the type {field.type}, which Parquet cannot hold") from None
        raise


class Writer:
    """Writes batches to one file for as long as their schema stays the same."""

    is_unordered = False

    def __init__(self, next_path: Callable[[], str]) -> None:
        self.next_path = next_path
        self.file: Any = None

    def add(self, value: Any) -> None:
        if isinstance(value, pa.RecordBatchReader):
            self.add(value.schema.empty_table())
            for batch in value:
                self.add(batch)
            return
        rows = storable(value)
        if self.file is None or not self.file.schema.equals(rows.schema, check_metadata=True):
            self.close()
            self.file = open_file(self.next_path(), rows.schema)
        if rows.num_rows > 0:
            self.file.write_table(rows)

    def close(self) -> None:
        file, self.file = self.file, None
        if file is not None:
            file.close()


def merge(table: Table, path: str) -> None:
    writer = Writer(lambda: path)
    try:
        writer.add(Scan(table).reader())
    finally:
        writer.close()


def sample(value: Any, count: int) -> tuple[int, list[dict[str, Any]]]:
    rows = value.read_all() if isinstance(value, pa.RecordBatchReader) else value
    return rows.num_rows, rows.slice(0, count).to_pylist()
