"""Decides the Arrow types in which columns are stored, joined and read."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from freshet._tables.table import DIGITS_MAX, ColumnError, check_names, clash, common_digits

pa: Any = import_module("pyarrow")
types = pa.types

WIDE_INTEGER = pa.decimal128(DIGITS_MAX, 0)
UNITS = ["s", "ms", "us", "ns"]


def is_list(kind: Any) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def is_text(kind: Any) -> bool:
    return str(kind) in ("string", "large_string", "string_view")


def guessed_type(kind: Any) -> str | None:
    """Returns the SQL name of a type that a column without values may have been given."""
    return "VARCHAR" if is_text(kind) or types.is_dictionary(kind) else "DOUBLE" if kind == pa.float64() else None


def with_leaves(kind: Any, change: Callable[[Any], Any]) -> Any:
    """Applies `change` to a type and to each type within it, innermost first."""

    def changed(field: Any) -> Any:
        return field.with_type(with_leaves(field.type, change))

    if types.is_map(kind):
        key, item = changed(kind.key_field), changed(kind.item_field)
        kind = kind if (key, item) == (kind.key_field, kind.item_field) else pa.map_(key, item)
    elif is_list(kind):
        item = changed(kind.value_field)
        kind = kind if item == kind.value_field else pa.large_list(item)
    elif types.is_struct(kind):
        kind = pa.struct(map(changed, kind))
    return change(kind)


def has_leaf(kind: Any, test: Callable[[Any], bool]) -> bool:
    leaves: list[Any] = []

    def note(leaf: Any) -> Any:
        leaves.append(leaf)
        return leaf

    with_leaves(kind, note)
    return any(map(test, leaves))


def stored_leaf(name: str, kind: Any) -> Any:
    if types.is_struct(kind):
        check_names((field.name for field in kind), name)
    if types.is_dictionary(kind) and not is_text(kind.value_type):
        # Parquet keeps a dictionary only for text.
        return stored_type(name, kind.value_type)
    if types.is_union(kind) or types.is_interval(kind) or getattr(kind, "extension_name", "").startswith("pandas."):
        raise ColumnError(name, f"has the type {kind}, which Parquet cannot hold; convert it to text or a time")
    if str(kind).startswith(("list_view", "large_list_view")):
        raise ColumnError(name, f"has the type {kind}, which polars cannot read; convert it to a list")
    if types.is_decimal(kind) and kind.precision > DIGITS_MAX:
        raise ColumnError(name, f"has decimals of {kind.precision} digits; use at most {DIGITS_MAX}")
    # SQL sees a duration as a bare number, so all must have one unit.
    return pa.duration("us") if types.is_duration(kind) else pa.date32() if types.is_date64(kind) else kind


def stored_type(name: str, kind: Any) -> Any:
    return with_leaves(kind, partial(stored_leaf, name))


def narrowed(kind: Any) -> Any:
    return with_leaves(kind, lambda leaf: pa.int64() if leaf == WIDE_INTEGER else leaf)


def common_type(name: str, first: Any, second: Any) -> Any:
    """Returns the type that holds the values of two exactly."""
    both = (first, second)
    if first == second or any(map(types.is_null, both)):
        return second if types.is_null(first) else first
    if all(map(types.is_dictionary, both)):
        return pa.dictionary(pa.int32(), pa.string())
    if all(is_text(each) or types.is_dictionary(each) for each in both):
        return pa.large_string()
    if all("binary" in str(each) and not types.is_nested(each) for each in both):
        return pa.large_binary()
    if all(types.is_signed_integer(each) or each == WIDE_INTEGER for each in both):
        return max(both, key=lambda each: each.bit_width)
    if set(both) == {pa.int32(), pa.float64()}:
        return pa.float64()
    if all(map(types.is_decimal, both)):
        return pa.decimal128(*common_digits(name, [(each.precision, each.scale) for each in both]))
    if all(map(types.is_floating, both)) or all(map(types.is_time, both)):
        return max(both, key=lambda each: (each.bit_width, getattr(each, "unit", "") == "ns"))
    if all(map(types.is_timestamp, both)) and (first.tz is None) == (second.tz is None):
        return pa.timestamp(max(first.unit, second.unit, key=UNITS.index), first.tz if first.tz == second.tz else "UTC")
    if all(map(types.is_map, both)):
        keys, items = (first.key_type, second.key_type), (first.item_type, second.item_type)
        return pa.map_(common_type(name, *keys), common_type(name, *items))
    if all(map(is_list, both)):
        return pa.large_list(common_type(name, first.value_type, second.value_type))
    if all(map(types.is_struct, both)) and [each.name for each in first] == [each.name for each in second]:
        return pa.struct((a.name, common_type(name, a.type, b.type)) for a, b in zip(first, second, strict=True))
    raise clash(name, first, second)


def cast(name: str, column: Any, kind: Any) -> Any:
    if column.type == kind:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), kind)
    try:
        return column.cast(kind)
    except pa.ArrowException as error:
        raise ColumnError(name, f"cannot become {kind} exactly: {error}") from None
