"""Calls a node's function, from its inputs to its result. Runners and `run_graph` both use it."""

from __future__ import annotations

import json
import sys
from collections.abc import Awaitable
from importlib import import_module

from freshet._context import Context, Partition, Range
from freshet._errors import PermanentError, RetryLater, Skipped, StateError, TaskError
from freshet._inputs import Inputs, holds_tables, parse_tables, read_only, read_tables
from freshet._outputs import Unstorable, encode, is_a, is_stream, library_of
from freshet._runner.event_loop import EventLoop
from freshet._runner.parameters import CONTEXT, Signature
from freshet._runner.throttle import Throttle
from freshet._state import State

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from freshet._graph import Graph
    from freshet._runner.channel import Channel, Message
    from freshet._tables.files import TableFiles

PLAIN_ANNOTATIONS = (list, dict, str, int, bool, "list", "dict", "str", "int", "bool")


class NodeCode:
    """The parts of a node that cannot be stored."""

    def __init__(self, function: Any, schema: Any) -> None:
        self.function = function if callable(function) else None
        self.schema = schema
        self.signature: Signature | None = None


def find_function(reference: str) -> Any:
    """Imports the function that `module:function` names."""
    module, _, path = reference.partition(":")
    found: Any = import_module(module)
    for name in path.split("."):
        if not hasattr(found, name):
            raise TaskError(f'the module {module} has no "{path}"')
        found = getattr(found, name)
    if not callable(found):
        raise TaskError(f'"{path}" of the module {module} is not a function')
    return found


def validated(schema: Any, value: Any) -> Any:
    """Returns what a schema makes of a result. It gets a stream one batch at a time."""
    if not is_stream(value):
        return validated_whole(schema, value)
    if hasattr(value, "__anext__"):
        return (validated_whole(schema, batch) async for batch in value)
    return (validated_whole(schema, batch) for batch in value)


def validated_whole(schema: Any, value: Any) -> Any:
    if library_of(value) and hasattr(schema, "model_validate"):
        raise TaskError("a pydantic model cannot be the schema of a table; use a function that returns the frame")
    validate = getattr(schema, "model_validate", None) or getattr(schema, "validate_python", None) or schema
    try:
        return validate(value)
    except Exception as error:
        raise TaskError(f"its output does not fit the schema: {error}") from None


def operator_output(text: str) -> Any:
    if holds_tables(text):
        raise TaskError("a schema cannot validate the table of a query or a program; use a check")
    return json.loads(text)


def typed_vars(values: dict[str, Any], graph: Graph | None) -> dict[str, Any]:
    """Restores the floats that JSON has turned into integers."""
    defaults = (graph and graph._call.options.get("vars")) or {}
    return {name: float(value) if type(defaults.get(name)) is float else value for name, value in values.items()}


def retry_later_in(error: BaseException) -> RetryLater | None:
    """Returns the error if it is a `RetryLater`, or the first of a group that has no other errors."""
    if isinstance(error, RetryLater):
        return error
    is_group = any(each.__name__ == "BaseExceptionGroup" for each in type(error).__mro__)
    found = [retry_later_in(each) for each in getattr(error, "exceptions", ())] if is_group else []
    return found[0] if found and all(found) else None


def text_of_after(after: Any) -> str:
    if is_a(after, "datetime", "timedelta"):
        return str(after.total_seconds())
    if is_a(after, "datetime", "datetime"):
        return str(after.astimezone().isoformat())
    return "" if after is None else str(after)


def failure(error: BaseException) -> Message:
    """Returns the result of a function that raised, and writes the traceback to the log."""
    if isinstance(error, TaskError):
        return {"kind": "failed", "error": str(error), "cause": "final"}
    from freshet._runner import tracebacks

    print(tracebacks.details(error), end="", file=sys.stderr)
    if later := retry_later_in(error):
        return {"kind": "later", "after": text_of_after(later.after), "error": tracebacks.summary(later)}
    cause = "final" if isinstance(error, PermanentError) else "transient"
    return {"kind": "failed", "error": tracebacks.summary(error), "cause": cause}


class Invoker:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.inputs = Inputs({}, {}, {}, False)
        self.converted: dict[str, Any] = {}
        self.current: Message | None = None
        self.events = EventLoop()
        self.files: TableFiles | None = None

    def run(self, code: NodeCode, call: Message, graph: Graph | None) -> Message:
        """Returns the attempt's result. Only a `KeyboardInterrupt` is raised, except in a forked child."""
        # The next member of the same node gets no inputs, and uses these again.
        if "inputs" in call:
            self.inputs = Inputs(dict(call["inputs"]), dict(call["parts"]), dict(call["aliases"]), "item" in call)
            self.converted = {}
        throttle = Throttle(self.channel, lambda: self.current is call)
        context = self.context_of(call, graph, throttle)
        self.current = call
        tables: list[Message] = []
        try:
            if holds_tables(call.get("item", "")):
                context.item = read_tables(parse_tables(call["item"]))
            if (code.schema if "output" in call else code.function) is None:
                raise TaskError(
                    "its file did not define this node when it was loaded again; it must build the same graph each time"
                )
            value = operator_output(call["output"]) if "output" in call else self.call(code, context)
            if context._skips is not None:
                raise Skipped
            output = self.output_of(value if code.schema is None else validated(code.schema, value), call)
            # A generator's code has run only now.
            if context._skips is not None:
                raise Skipped
            throttle.check_awaited()
            tables = self.files.staged if self.files else []
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            if not self.channel.is_own:
                # A forked child ends as it would in a script, with the status of its `sys.exit`.
                raise
            # The task skips even if the function caught what `skip` raises.
            if context._skips is None:
                return {**failure(error), "usedVars": sorted(map(str, context.vars._used))}
            output = "null"
        finally:
            files, self.files, self.current = self.files, None, None
            if files and self.channel.is_own:
                files.close(keeps_tables=bool(tables))
            self.inputs._forget_tables()
            if "item" not in call:
                self.inputs, self.converted = Inputs({}, {}, {}, False), {}
        result: Message = {"kind": "succeeded", "output": output, "usedVars": sorted(map(str, context.vars._used))}
        if tables:
            result["tables"] = tables
        return result if context._skips is None else {**result, "skips": context._skips}

    def table_files(self) -> TableFiles:
        from freshet._tables.files import TableFiles

        assert self.current
        self.files = self.files or TableFiles(self.current.get("tableStart"), self.events.wait_for)
        return self.files

    def output_of(self, value: Any, call: Message) -> str:
        if call.get("isCheck") and (library_of(value) or is_stream(value)):
            try:
                self.table_files().check_has_no_rows(value)
            except Unstorable as error:
                raise TaskError(f"its result {error.problem}") from None
            return "true"
        return encode(value, "its result", lambda table: self.table_files().write(table))

    def context_of(self, call: Message, graph: Graph | None, throttle: Throttle) -> Context:
        def ask(request: Message) -> Message:
            if self.current is not call:
                raise StateError("its task has ended; finish each call before the function returns")
            if not self.channel.is_own:
                raise StateError("only the task's own process can use it; return the value to that process")
            return self.channel.ask(request)

        listed = json.loads(call.get("partitionItem", "null"))
        by, timezone, batch = call.get("by"), call["timezone"], call.get("partitions", ())
        return Context(
            partition=(Range if batch else Partition)(call["partition"], by, call.get("bounds"), timezone, listed),
            partitions=[Partition(each["partition"], by, each["bounds"], timezone, listed) for each in batch],
            vars=typed_vars(call.get("vars") or {}, graph),
            inputs=self.inputs,
            item=json.loads(call.get("item", "null")),
            attempt=call["attempt"],
            task_id=call["taskId"],
            idempotency_key=call["idempotencyKey"],
            state=State(ask),
            throttle=throttle,
        )

    def call(self, code: NodeCode, context: Context) -> Any:
        signature = code.signature = code.signature or Signature(code.function)
        given: dict[str, Any] = {}
        for name in signature.names:
            if name == CONTEXT:
                given[name] = context
            elif name in self.inputs:
                given[name] = self.input_for(signature, name)
            elif name not in signature.defaults:
                # A handler's upstream has failed or skipped.
                given[name] = None
            elif name in signature.positional:
                given[name] = signature.defaults[name]
        if signature.takes_rest:
            given = {name: given[name] if name in given else self.inputs[name] for name in [*self.inputs, *given]}
        by_position = [given.pop(name) for name in signature.names if name in signature.positional]
        assert code.function
        value = code.function(*by_position, **given)
        return self.events.wait_for(value) if isinstance(value, Awaitable) else value

    def input_for(self, signature: Signature, name: str) -> Any:
        hint = signature.annotations.get(name)
        if hint is None or hint in PLAIN_ANNOTATIONS:
            return self.inputs[name]
        if self.inputs._has_tables(name):
            from freshet._tables.inputs import TableConverter

            converter = TableConverter(signature.namespace, lambda table: self.table_files().as_one_file(table))
            return converter.convert(self.inputs._unread(name), hint, f"the input {name}")
        if name not in self.converted:
            from freshet._annotations import convert

            value = convert(self.inputs[name], hint, signature.namespace, name)
            # The next member must not get what this one has changed. Rebuilding a large input each time is too slow.
            if library_of(value) or not self.inputs._is_large_and_shared(name):
                return value
            self.converted[name] = read_only(value)
        return self.converted[name]
