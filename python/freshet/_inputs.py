"""Turns the JSON of upstream outputs into the values that a function gets."""

from __future__ import annotations

import json
from collections.abc import Mapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, NoReturn

COPIED_CHARACTERS_MAX = 20_000


def refuse_change(*_: Any, **__: Any) -> NoReturn:
    raise TypeError("the tasks of a node with each share their inputs, so change a copy from sorted or copy.deepcopy")


class SharedList(list["Any"]):
    append = extend = insert = pop = remove = clear = sort = reverse = refuse_change
    __setitem__ = __delitem__ = __iadd__ = __imul__ = refuse_change

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class SharedDict(dict[str, "Any"]):
    update = setdefault = pop = popitem = clear = __setitem__ = __delitem__ = __ior__ = refuse_change

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def read_only(value: Any) -> Any:
    if type(value) is list:
        return SharedList(map(read_only, value))
    if type(value) is dict:
        return SharedDict((key, read_only(member)) for key, member in value.items())
    return value


def holds_tables(text: str) -> bool:
    """Checks an output's JSON, in which a text would have its quotes escaped."""
    return '{"$table":' in text


def parse_tables(text: str) -> Any:
    """Parses an output, and leaves its tables unread."""
    from freshet._tables.table import Table

    def revived(found: dict[str, Any]) -> Any:
        return Table.described(found) if found.keys() >= {"$table", "columns", "parts"} else found

    return json.loads(text, object_hook=revived)


def read_tables(value: Any) -> Any:
    from freshet._tables.inputs import opened

    return opened(value)


class Inputs(Mapping[str, "Any"]):
    """The outputs of a task's upstreams, each parsed when it is first read.

    `parts` maps an asset to its node if that has several, and `aliases` if that has another name. The members of a node
    share one instance, or each would parse the same text again.
    """

    def __init__(
        self, texts: Mapping[str, str], parts: Mapping[str, str], aliases: Mapping[str, str], is_shared: bool
    ) -> None:
        self._aliases = {asset: node for asset, node in aliases.items() if node in texts and asset not in texts}
        self._texts = texts
        self._parts = {asset: node for asset, node in parts.items() if node in texts}
        self._is_shared = is_shared
        self._parsed: dict[str, Any] = {}
        self._with_tables = {node for node, text in texts.items() if holds_tables(text)}
        self._tables: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if not self._has_tables(name):
            return self._unread(name)
        if name not in self._tables:
            self._tables[name] = read_tables(self._unread(name))
        return self._tables[name]

    def _has_tables(self, name: str) -> bool:
        return self._node_of(name) in self._with_tables

    def _is_large_and_shared(self, name: str) -> bool:
        return self._is_shared and len(self._texts[self._node_of(name)]) > COPIED_CHARACTERS_MAX

    def _node_of(self, name: str) -> str:
        return self._parts.get(name) or self._aliases.get(name, name)

    def _forget_tables(self) -> None:
        """Lets the next member read its own, since a frame cannot be made read-only."""
        self._tables = {}

    def _unread(self, name: str) -> Any:
        if name in self._parts:
            return (self._whole(self._parts[name]) or {}).get(name)
        return self._whole(self._aliases.get(name, name))

    def __contains__(self, name: object) -> bool:
        return name in self._texts or name in self._parts or name in self._aliases

    def __iter__(self) -> Iterator[str]:
        return iter({**self._texts, **self._parts})

    def __len__(self) -> int:
        return len({**self._texts, **self._parts})

    def __repr__(self) -> str:
        return repr(dict(self))

    def _whole(self, node: str) -> Any:
        if node not in self._parsed:
            text = self._texts[node]
            value = parse_tables(text) if node in self._with_tables else json.loads(text)
            self._parsed[node] = read_only(value) if self._is_shared else value
        return self._parsed[node]
