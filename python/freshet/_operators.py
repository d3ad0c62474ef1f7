"""The built-in operators, for use as node bodies. Their texts may hold templates, such as `{{ partition.date }}`."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Literal

    from freshet._options import Duration, Path


class Operator:
    """A built-in body for a node, used in place of a function."""

    def __init__(self, operator: str, **params: object) -> None:
        self.operator = operator
        self.params = params


def shell(
    command: str,
    *,
    env: Mapping[str, str] | None = None,
    stdout: Literal["output", "log"] | None = None,
    timeout: Duration | None = None,
) -> Operator:
    """Runs a command with `sh -c`. The node's output is the JSON that the command prints."""
    return Operator("shell", command=command, env=env, stdout=stdout, timeout=timeout)


def subprocess(
    argv: Sequence[Path],
    *,
    env: Mapping[str, str] | None = None,
    stdout: Literal["output", "log"] | None = None,
    timeout: Duration | None = None,
) -> Operator:
    """Runs a program without a shell, and passes it the task as JSON on stdin."""
    return Operator("subprocess", argv=argv, env=env, stdout=stdout, timeout=timeout)


def python(function: str, *, timeout: Duration | None = None) -> Operator:
    """Calls a function of another module, named as `module:function`, which only its own tasks import."""
    return Operator("python", function=function, timeout=timeout)


def sql(
    query: str | None = None,
    *,
    file: Path | None = None,
    output: Literal["table", "json"] | None = None,
    timeout: Duration | None = None,
) -> Operator:
    """Runs a SELECT on DuckDB. The node's output is the table of its rows, and a check fails if there are any."""
    return Operator("sql", query=query, file=file, output=output, timeout=timeout)


def http(
    url: str,
    *,
    method: str | None = None,
    headers: Mapping[str, str] | None = None,
    body: str | None = None,
    timeout: Duration | None = None,
) -> Operator:
    """Sends one HTTP request. The node's output has `status` and `body`."""
    return Operator("http", url=url, method=method, headers=headers, body=body, timeout=timeout)


def object_exists(url: str, *, interval: Duration | None = None, timeout: Duration | None = None) -> Operator:
    """Waits until a `file://`, `s3://`, `gs://` or `az://` object exists."""
    return Operator("object_exists", url=url, interval=interval, timeout=timeout)


def state_key(state: str, key: str, *, timeout: Duration | None = None) -> Operator:
    """Waits until a key of the State `module.state` has a value, and outputs that value."""
    return Operator("state_key", state=state, key=key, timeout=timeout)
