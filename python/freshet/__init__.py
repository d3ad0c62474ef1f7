"""Declares asset graphs for freshet. Everything exported here is public API.

g = Graph("sales", partition="daily")

@g.asset
def orders(ctx):
    return fetch(ctx.partition.start, ctx.partition.end)

@g.asset
def total(orders):
    return sum(order["amount"] for order in orders)
"""

from freshet._context import Context, Partition
from freshet._errors import (
    ChangedError,
    LoadError,
    LockLostError,
    PermanentError,
    RetryLater,
    StateError,
    UnknownOutcomeError,
)
from freshet._graph import Graph, dbt
from freshet._load import load
from freshet._operators import Operator, http, object_exists, python, shell, sql, state_key, subprocess
from freshet._state import Change, Entry, State

__all__ = [
    "Change",
    "ChangedError",
    "Context",
    "Entry",
    "Graph",
    "LoadError",
    "LockLostError",
    "Operator",
    "Partition",
    "PermanentError",
    "RetryLater",
    "State",
    "StateError",
    "UnknownOutcomeError",
    "dbt",
    "http",
    "load",
    "object_exists",
    "python",
    "shell",
    "sql",
    "state_key",
    "subprocess",
]
