"""Helpers for testing graphs and their functions. Everything named in `__all__` is public API."""

from __future__ import annotations

import atexit
import datetime
import functools
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from freshet._command import find_command
from freshet._context import Context, Partition, Range
from freshet._errors import Skipped, StateError
from freshet._graph import Graph
from freshet._outputs import encode
from freshet._runner.channel import Channel
from freshet._runner.documents import document_of
from freshet._runner.event_loop import EventLoop
from freshet._runner.invoke import Invoker, NodeCode, find_function
from freshet._runner.parameters import describe_parameters
from freshet._runner.throttle import no_throttle
from freshet._state import State
from freshet._tables.files import TableFiles
from freshet._tables.inputs import read
from freshet._tables.libraries import PACKAGES, first_installed
from freshet._tables.table import Table

__all__ = ["GraphError", "Result", "Skipped", "context", "run_graph"]


class GraphError(Exception):
    """The graph, or what `run_graph` was given, is invalid."""


@dataclass(frozen=True)
class Result:
    """What `run_graph` returns."""

    status: Literal["complete", "failed"]
    outputs: dict[str, Any]
    """The output of each node that succeeded, as JSON's own types. A table is as a parameter would get it."""
    skipped: list[str]
    errors: dict[str, str]
    """The error of each node that failed."""


def no_state(_: dict[str, Any]) -> dict[str, Any]:
    raise StateError("this context has no State; test the function through run_graph, or set ctx.state")


def bounds_of(first: datetime.date, last: datetime.date) -> dict[str, Any]:
    start, end = (datetime.datetime.combine(day, datetime.time(), datetime.timezone.utc) for day in (first, last))
    return {
        "start_ms": start.timestamp() * 1000,
        "end_ms": end.timestamp() * 1000 + 86_400_000,
        "date": first.isoformat(),
    }


def context(
    date: datetime.date | None = None,
    *,
    through: datetime.date | None = None,
    vars: Mapping[str, Any] | None = None,
    item: Any = None,
    by: str | None = None,
    partition_item: Mapping[str, Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
) -> Context:
    """Returns a `ctx` with which to call a function directly.

    With `date`, its partition is that day in UTC. With `through` too, it is a batch from the one day to the other.
    """
    if by is None and partition_item is not None:
        by = str(partition_item["id"])
    partition = Partition(
        f"{date:%Y%m%d}" if date else "none", by, bounds_of(date, date) if date else None, "UTC", partition_item
    )
    partitions = None
    if through is not None:
        if date is None or through < date:
            raise ValueError(
                "through is the last day of a batch; give its first day too, as in context(first, through=last)"
            )
        days = [date + datetime.timedelta(number) for number in range((through - date).days + 1)]
        partitions = [Partition(f"{day:%Y%m%d}", by, bounds_of(day, day), "UTC", partition_item) for day in days]
        partition = Range(f"{date:%Y%m%d}-{through:%Y%m%d}", by, bounds_of(date, through), "UTC", partition_item)
    return Context(
        partition=partition,
        partitions=partitions,
        vars=vars or {},
        inputs=inputs or {},
        item=item,
        attempt=1,
        task_id="test",
        idempotency_key="test",
        state=State(no_state),
        throttle=no_throttle,
    )


@functools.cache
def tables_root() -> str:
    """Returns a folder that lasts as long as the process, since a DuckDB relation reads its files when it is asked."""
    folder = tempfile.mkdtemp(prefix="freshet-tables-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def describe_stub(name: str, stub: Any, folder: str) -> dict[str, Any]:
    files = TableFiles(os.path.join(folder, name), EventLoop().wait_for)
    output = encode(stub, f"the stub {name}", files.write)
    return {"output": output, "tables": [{**each, "isBorrowed": True} for each in files.staged]}


def with_table(folder: str, found: dict[str, Any]) -> Any:
    """Replaces the description of a table with its rows, or with its path if no library is there to read them."""
    if not found.keys() >= {"$table", "columns", "file"}:
        return found
    path = os.path.join(folder, found["file"])
    return read(Table.described({**found, "parts": [{"path": path}]})) if first_installed(PACKAGES) else Path(path)


def run_graph(
    graph: Graph,
    *,
    partition: str | datetime.date | None = None,
    partition_item: Mapping[str, Any] | None = None,
    vars: Mapping[str, Any] | None = None,
    stubs: Mapping[str, Any] | None = None,
) -> Result:
    """Runs a graph on the real engine, with a store in memory and no delay for retries, `RetryLater` or rates.

    Functions run in this process, one at a time, so mocks and breakpoints work. A stub is the output of a node or a
    source, or a function that replaces the node's. A node without a stub really runs, even if it is an operator.
    """
    if not isinstance(graph, Graph):
        raise GraphError("run_graph takes one Graph")
    command = find_command()
    if command is None:
        raise GraphError("run_graph runs the real engine, so it needs the freshet command; put that on PATH")
    codes = {call.name: NodeCode(call.body, call.options.get("schema")) for call in graph._nodes}
    folder = tempfile.mkdtemp(dir=tables_root())
    described: dict[str, Any] = {}
    for name, stub in (stubs or {}).items():
        if callable(stub):
            codes[name] = NodeCode(stub, codes[name].schema if name in codes else None)
            described[name] = {"parameters": describe_parameters(stub)}
        else:
            described[name] = describe_stub(name, stub, folder)
    request = {
        "document": document_of(graph),
        "folder": os.path.dirname(os.path.abspath(graph._call.statement[0])),
        "partition": partition if partition is None else str(partition),
        "partitionItem": None if partition_item is None else encode(partition_item, "partition_item"),
        "vars": vars and json.loads(encode(vars, "vars")),
        "stubs": described,
        "tablesFolder": folder,
    }
    pipe = subprocess.PIPE
    with subprocess.Popen([command, "test-python"], stdin=pipe, stdout=pipe) as engine:
        assert engine.stdin and engine.stdout
        channel = Channel(engine.stdout.fileno(), engine.stdin.fileno())
        invoker = Invoker(channel)
        channel.send(request)
        while (message := channel.receive()) and message["type"] == "start":
            call = message["call"]
            code = codes.get(call["node"], NodeCode(None, None))
            if "function" in call:
                code = NodeCode(find_function(call["function"]), code.schema)
            channel.send({"type": "ended", "result": invoker.run(code, call, graph)})
    if message is None:
        raise GraphError("the freshet command ended without a result; check that it is the version of this package")
    if "error" in message:
        raise GraphError(message["error"])
    return Result(**json.loads(message["result"], object_hook=functools.partial(with_table, folder)))
