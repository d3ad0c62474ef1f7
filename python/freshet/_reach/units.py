"""Splits a module into units: its top-level statements, each with the names that it binds."""

from __future__ import annotations

import ast
import sys
from bisect import bisect_left, bisect_right
from functools import cached_property
from types import CodeType

from freshet._reach.effects import LEVELS, EffectFinder, Effects
from freshet._reach.scopes import (
    DEFINITIONS,
    FUNCTIONS,
    Function,
    Ref,
    body_of,
    bound_names,
    imports_of,
    in_scope,
    walk,
)
from freshet._reach.summary import Summary

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from freshet._runner.modules import Source

BUILDER_METHODS = frozenset(["asset", "assets", "task", "check", "sql", "source", "alert", "dbt", "Graph"])


def first_line(node: ast.stmt | ast.expr) -> int:
    return min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])


def has_builder_name(node: ast.AST) -> bool:
    callee = node.func if isinstance(node, ast.Call) else node
    return (getattr(callee, "attr", None) or getattr(callee, "id", None)) in BUILDER_METHODS


def never_runs(statement: ast.stmt) -> bool:
    """Checks for `if __name__ == "__main__"` and `if TYPE_CHECKING`."""
    if not isinstance(statement, ast.If) or statement.orelse:
        return False
    test = statement.test
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq):
        return getattr(test.left, "id", "") == "__name__" and getattr(test.comparators[0], "value", "") == "__main__"
    return (getattr(test, "id", None) or getattr(test, "attr", None)) == "TYPE_CHECKING"


class Unit:
    def __init__(self, module: Module, statement: ast.stmt, index: int) -> None:
        self.module = module
        self.statement = statement
        self.position = (module.name, index)
        self.binds = bound_names([statement], module.package)
        self.is_import = isinstance(statement, ast.Import | ast.ImportFrom)
        self.is_definition = isinstance(statement, DEFINITIONS)

    @cached_property
    def summary(self) -> Summary:
        return self.module.summariser().of_statement(self.statement, self.binds)

    @cached_property
    def functions(self) -> dict[int, list[Function]]:
        """The functions in the statement, by the first line of each and by those of its decorators."""
        found: dict[int, list[Function]] = {}
        for node in walk([self.statement]):
            if isinstance(node, FUNCTIONS):
                for line in {each.lineno for each in getattr(node, "decorator_list", None) or [node]}:
                    found.setdefault(line, []).append(node)
        return found

    @cached_property
    def in_bodies(self) -> set[ast.AST]:
        """The syntax in the functions that the statement gives to nodes, which does not run while the graph loads."""
        bodies: list[ast.AST] = []
        for node in walk([self.statement]):
            if isinstance(node, ast.Call) and has_builder_name(node):
                bodies += [each.body for each in walk([*node.args, *node.keywords]) if isinstance(each, ast.Lambda)]
            elif isinstance(node, FUNCTIONS) and any(map(has_builder_name, getattr(node, "decorator_list", ()))):
                bodies += body_of(node)
        return set(walk(bodies))

    @cached_property
    def effects(self) -> EffectFinder:
        return EffectFinder(self.statement, self.module.package, self.module.is_builder_call, LEVELS)

    @cached_property
    def at_load(self) -> Effects:
        """The first level of `effects`, which is quick to find since it leaves out the bodies of functions."""
        return EffectFinder(self.statement, self.module.package, self.module.is_builder_call, 1).levels[0]


def parse(source: Source) -> list[ast.stmt]:
    """Returns a module's statements. One that cannot be parsed runs none, and may be for another Python."""
    try:
        return ast.parse(source.text or "", source.path).body
    except (SyntaxError, ValueError):
        return []


def traits_of(code: CodeType) -> set[str]:
    """Returns the names and constants in compiled code, which do not depend on the scope around it."""
    traits = {*code.co_names, *code.co_varnames, *code.co_freevars}
    for each in code.co_consts:
        if isinstance(each, CodeType):
            traits |= traits_of(each)
        elif not (isinstance(each, str) and each.endswith(">")):
            traits.add(f"={each!r}")
    return traits


def traits_of_lambda(node: ast.Lambda) -> set[str]:
    outer = compile(ast.Expression(node), "", "eval", dont_inherit=True)
    return traits_of([each for each in outer.co_consts if isinstance(each, CodeType)][-1])


class Module:
    def __init__(self, source: Source, builder_lines: set[int]) -> None:
        self.source = source
        self.name = source.name
        self.package = source.package
        self.builder_lines = sorted(builder_lines)
        self.lambdas: dict[CodeType, list[Function]] = {}
        running = [statement for statement in parse(source) if not never_runs(statement)]
        self.units = [Unit(self, statement, index) for index, statement in enumerate(running)]
        self.binders: dict[str, list[Unit]] = {}
        for unit in self.units:
            for name in unit.binds:
                self.binders.setdefault(name, []).append(unit)
        self.stars = [ref[0] for unit in self.binders.pop("*", ()) for ref in unit.binds["*"]]
        """The modules of which it imports every name."""

    @property
    def namespace(self) -> dict[str, Any]:
        """The module's variables, if it is loaded."""
        return getattr(sys.modules.get(self.name), "__dict__", {})

    @cached_property
    def imports(self) -> list[tuple[str, Ref, str]]:
        """What the module imports as it loads."""
        nodes = in_scope(unit.statement for unit in self.units)
        statements = [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
        return [each for statement in statements for each in imports_of(statement, self.package)]

    def summariser(self) -> Summary:
        return Summary(self.package, self.is_builder_call)

    def is_builder_call(self, node: ast.AST) -> bool:
        """Checks for a call such as `g.asset(…)`, or a decorator `g.asset`, at a line where the builder was called."""
        callee = node.func if isinstance(node, ast.Call) else node
        if not has_builder_name(node):
            return False
        assert isinstance(node, ast.expr)
        # A node's own code may share the line, and call another object's `check` or `sql`.
        if any(node in unit.in_bodies for unit in self.units_at(node.lineno)):
            return False
        # Python 3.10 places the call of a bare decorator at its function.
        functions = self.functions_at(node.lineno) if node is callee else []
        last = max([node.end_lineno or node.lineno, *(each.lineno for each in functions)])
        return bisect_left(self.builder_lines, node.lineno) < bisect_right(self.builder_lines, last)

    def place_of_builder_call(self, line: int) -> int:
        """Counts the calls of the builder that come before a line, in its statement."""
        start = min((first_line(unit.statement) for unit in self.units_at(line)), default=line)
        return bisect_left(self.builder_lines, line) - bisect_left(self.builder_lines, start)

    def units_at(self, line: int) -> list[Unit]:
        """Returns the statement that has a line, or several that share it."""
        start = bisect_left(self.units, line, key=lambda unit: unit.statement.end_lineno or 0)
        return self.units[start : bisect_right(self.units, line, key=lambda unit: first_line(unit.statement))]

    @cached_property
    def imported_for_effect(self) -> list[str]:
        """The modules that are imported and never named, as one is that adds methods to pandas."""
        whole = [(name, loaded) for name, ref, loaded in self.imports if len(ref) == 1 and name != "*"]
        others = [(name, loaded) for name, loaded in whole if loaded.partition(".")[0] not in sys.stdlib_module_names]
        nodes = walk(unit.statement for unit in self.units) if others else []
        named = {node.id for node in nodes if isinstance(node, ast.Name)}
        return [loaded for name, loaded in others if name not in named]

    def functions_at(self, line: int) -> list[Function]:
        return [function for unit in self.units_at(line) for function in unit.functions.get(line, ())]

    def syntax_of(self, code: CodeType) -> list[Function]:
        """Returns a function's syntax. There are several if lambdas share a line, their names and their constants."""
        found = [
            each for each in self.functions_at(code.co_firstlineno) if getattr(each, "name", "<lambda>") == code.co_name
        ]
        if len(found) < 2:
            return found
        if code not in self.lambdas:
            traits = traits_of(code)
            self.lambdas[code] = [
                each for each in found if isinstance(each, ast.Lambda) and traits_of_lambda(each) == traits
            ]
        return self.lambdas[code] or found
