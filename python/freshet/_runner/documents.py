"""Writes what a graph's builder calls collected as the JSON that freshet validates."""

from __future__ import annotations

import os
from collections.abc import Mapping, MappingView, Set

from freshet._operators import Operator
from freshet._outputs import is_a
from freshet._runner.parameters import describe_parameters

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from freshet._graph import BuilderCall, Graph


def is_schema(schema: Any) -> bool:
    return callable(schema) or hasattr(schema, "validate_python")


def reads_date(function: Any) -> bool:
    """Checks whether a function's own code has `.partition.date`."""
    import dis
    import inspect
    import itertools

    code = getattr(inspect.unwrap(function), "__code__", None)
    steps = [(each.opname, each.argval) for each in dis.get_instructions(code)] if code else []
    return (("LOAD_ATTR", "partition"), ("LOAD_ATTR", "date")) in itertools.pairwise(steps)


class Writer:
    def __init__(self, graph: Graph) -> None:
        self.names = {id(call.body): call.name for call in graph._nodes if call.body is not None}

    def value(self, value: Any) -> Any:
        """Returns an option's value. One without JSON becomes null, which no option accepts."""
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, float):
            return value if value - value == 0 else None
        if id(value) in self.names:
            return self.names[id(value)]
        if isinstance(value, Mapping):
            return {str(key): self.value(member) for key, member in value.items()}
        if isinstance(value, list | tuple | MappingView):
            return [self.value(each) for each in value]  # type: ignore[union-attr]
        if isinstance(value, Set):
            return sorted(map(self.value, value), key=str)
        if isinstance(value, os.PathLike):
            return os.fsdecode(value)
        if is_a(value, "datetime", "timedelta"):
            ms = round(value.total_seconds() * 1000)
            return f"{ms}ms" if ms % 1000 else f"{ms // 1000}s"
        return value.isoformat() if is_a(value, "datetime", "date") else None

    def options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Returns options without those that are `None`, which stands for the default."""
        # `except` is a keyword, so Python spells it `except_`.
        named = {"except" if key == "except_" else key: value for key, value in given.items()}
        return {key: self.value(value) for key, value in named.items() if value is not None}

    def node(self, call: BuilderCall) -> dict[str, Any]:
        options, body = self.options(call.options), call.body
        if "schema" in options:
            options["schema"] = is_schema(call.options["schema"])
        node = {"kind": call.kind, "name": self.value(call.name), "options": options, "body": None}
        if isinstance(body, Operator):
            node["body"] = {"operator": body.operator, "params": self.options(body.params)}
        elif callable(body):
            node.update(body="function", parameters=describe_parameters(body))
            if "batch" in options and reads_date(body):
                node["readsDate"] = True
        return node


def document_of(graph: Graph) -> dict[str, Any]:
    writer = Writer(graph)
    document: dict[str, Any] = {
        "graph": {"name": writer.value(graph.name), **writer.options(graph._call.options)},
        "nodes": [writer.node(call) for call in graph._nodes],
    }
    if graph._sources:
        document["sources"] = [
            {"name": writer.value(call.name), "options": writer.options(call.options)} for call in graph._sources
        ]
    if graph._sql_files:
        document["sqlFiles"] = [
            {"pattern": writer.value(call.name), "options": writer.options(call.options)} for call in graph._sql_files
        ]
    if graph._alerts:
        document["alerts"] = [writer.options(call.options) for call in graph._alerts]
    return document
