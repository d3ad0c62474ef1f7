"""The context that a function gets in its parameter `ctx`."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping

from freshet._errors import Skipped, TaskError

TYPE_CHECKING = False
if TYPE_CHECKING:
    import datetime
    from collections.abc import Awaitable, Callable, Iterator, Sequence
    from typing import Any, NoReturn

    from freshet._state import State


class Partition:
    """The partition that a run processes."""

    def __init__(
        self, key: str, by: str | None, bounds: Mapping[str, Any] | None, timezone: str, item: Any = None
    ) -> None:
        self.key = key
        """The partition's name, such as `20260915`. It is always safe to use in a file name."""
        self._by = by
        self._item = item
        self._bounds = bounds
        self._timezone = timezone

    def __repr__(self) -> str:
        return f"Partition({self.key!r})"

    def __str__(self) -> str:
        return self.key

    @property
    def by(self) -> str:
        """The run's partition key, in a graph with `keys`."""
        if self._by is None:
            raise TaskError('ctx.partition.by needs partition keys; give the graph keys=["acme"]')
        return self._by

    @property
    def item(self) -> Any:
        """The dict that `keys_from` listed for the run's partition key, or else the key itself."""
        if self._item is None and self._by is None:
            raise TaskError('ctx.partition.item needs partition keys; give the graph keys_from="an_asset"')
        return self._by if self._item is None else self._item

    @property
    def start(self) -> datetime.datetime:
        """The first instant of the partition, in the graph's time zone."""
        return self._instant("start_ms")

    @property
    def end(self) -> datetime.datetime:
        """The first instant after the partition, in the graph's time zone."""
        return self._instant("end_ms")

    @property
    def date(self) -> datetime.date:
        """The date of `start`."""
        import datetime

        return datetime.date.fromisoformat(self._bound("date"))

    def _bound(self, name: str) -> Any:
        if self._bounds is None:
            raise TaskError(
                f'the partition "{self.key}" is not a time of this graph, so it has no start, end or date; '
                'a graph with partition="daily" has them'
            )
        return self._bounds[name]

    def _instant(self, name: str) -> datetime.datetime:
        import datetime

        if self._timezone == "UTC":
            return datetime.datetime.fromtimestamp(self._bound(name) / 1000, datetime.timezone.utc)
        import zoneinfo

        return datetime.datetime.fromtimestamp(self._bound(name) / 1000, zoneinfo.ZoneInfo(self._timezone))


class Range(Partition):
    """The span of a batch's partitions. Its key names the first and the last, as in `20260101-20260331`."""

    @property
    def date(self) -> datetime.date:
        raise TaskError("a batch has no ctx.partition.date; use its start and end, or ctx.partitions")


class Vars(Mapping[str, "Any"]):
    """A run's variables, as items or attributes. It notes which are read, since only those make the node stale."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values
        self._used: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        # A variable that is looked for and absent counts too: declaring it would change the result.
        self._used.add(name)
        return self._values[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self:
            raise AttributeError(f'the graph has no variable "{name}"; declare it with its default in vars')
        return self[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy in another process could not say what it reads.
        return Vars, (dict(self),)


class Log:
    """Writes lines to the task's log. Call it like `print`, or call its methods like those of a logger."""

    def __call__(self, *values: object) -> None:
        print(*values, file=sys.stderr)

    def debug(self, message: object, *values: object) -> None:
        self._write("", message, values)

    def info(self, message: object, *values: object) -> None:
        self._write("", message, values)

    def warning(self, message: object, *values: object) -> None:
        self._write("warning: ", message, values)

    def error(self, message: object, *values: object) -> None:
        self._write("error: ", message, values)

    def _write(self, level: str, message: object, values: tuple[object, ...]) -> None:
        self(level + (str(message) % values if values else str(message)))


class Context:
    """What a function knows of its task."""

    def __init__(
        self,
        *,
        partition: Partition,
        vars: Mapping[str, Any],
        inputs: Mapping[str, Any],
        item: Any,
        attempt: int,
        task_id: str,
        idempotency_key: str,
        state: State,
        throttle: Callable[[str], Any],
        partitions: Sequence[Partition] | None = None,
    ) -> None:
        self.partition = partition
        self.partitions = partitions or [partition]
        """The partitions that this task processes, in order. There is one, unless the node has `batch`."""
        self.vars = Vars(vars)
        """The run's variables. The node becomes stale when one that its function read has a new value."""
        self.inputs = inputs
        """The outputs of all direct upstreams, by name."""
        self.item = item
        """The item that this call processes, in a node with `each`."""
        self.attempt = attempt
        """The number of this attempt, starting at 1."""
        self.task_id = task_id
        """A readable name for the task, such as `sales-20260915-orders-r0`."""
        self.idempotency_key = idempotency_key
        """An id for deduplicating side effects. Retries keep it, while each rerun and each item gets its own."""
        self.state = state
        """A key-value store that all runs of this graph share, for cursors, locks and flags."""
        self.log = Log()
        self._throttle = throttle
        self._skips: str | None = None

    @property
    def branch(self) -> str | None:
        """The branch that the task runs on, or None in production. A result that depends on it is not promoted."""
        self.vars._used.add("#branch")
        return os.environ.get("FRESHET_BRANCH")

    def throttle(self, pool: str) -> Awaitable[None]:
        """Waits for a turn under a pool's `rate`. Call it just before each request, and `await` it in async code.

        The first call uses the turn with which the task started.
        """
        waiting: Awaitable[None] = self._throttle(pool)
        return waiting

    def skip(self, reason: str = "it had nothing to do") -> NoReturn:
        """Ends the task as skipped, which also skips the nodes that consume it."""
        self._skips = str(reason)
        raise Skipped(reason)
