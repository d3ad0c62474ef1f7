"""The exceptions that functions raise or meet."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from datetime import datetime, timedelta


class PermanentError(Exception):
    """Fails a task without retries. After any other exception, the task is retried if it has `retries` left."""


class RetryLater(Exception):
    """Puts a task off at a server's wish. It frees its slots, and runs again from its start without using a retry.

    `after` is a number of seconds, a duration such as `90s`, a time, or the text of a `Retry-After` header. Without it,
    the wait is that of a retry. `reason` is what `status` and the task's log say.
    """

    def __init__(
        self,
        after: float | str | timedelta | datetime | None = None,
        reason: str = "the task asked to be tried again later",
    ) -> None:
        super().__init__(after, reason)
        self.after = after
        self.reason = reason

    def __str__(self) -> str:
        return str(self.reason)


class StateError(Exception):
    """A call of `ctx.state` failed. It wrote nothing, unless this is an `UnknownOutcomeError`."""


class ChangedError(StateError):
    """A conditional write lost to another write. Read the key again, and decide whether to retry."""


class UnknownOutcomeError(StateError):
    """The store's reply was lost, so the write was applied once or not at all. Read the key to find out which."""


class LockLostError(StateError):
    """A lock expired or was taken before its block ended, so another holder may have worked at the same time."""


class LoadError(Exception):
    """`load` could not read an asset."""


class Skipped(BaseException):
    """Raised by `ctx.skip`. Like `SystemExit`, it passes through `except Exception`."""


class TaskError(Exception):
    """A fault that freshet found in a task. Its message says it all, and a retry would not help."""
