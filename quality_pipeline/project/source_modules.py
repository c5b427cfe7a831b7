"""A user's Python module as syntax: which statements decide the value of each of its names."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_MUTATORS = {"add", "append", "appendleft", "clear", "extend", "insert", "pop", "remove", "setdefault", "update"}

# Each name that a scope binds, with the dotted names that imports bind it to.
Scope = dict[str, list[str]]


@dataclass(frozen=True, eq=False)
class SourceModule:
    """A first-party module's syntax tree. `package` is where its relative imports start."""

    tree: ast.Module
    package: str

    @cached_property
    def statements(self) -> list[ast.stmt]:
        """The statements that run when it is imported."""
        script = "__name__ == '__main__'"
        bodies = (n.orelse if isinstance(n, ast.If) and ast.unparse(n.test) == script else [n] for n in self.tree.body)
        return [statement for body in bodies for statement in body]

    @cached_property
    def scope(self) -> Scope:
        return self.scope_of(self.statements)

    def scope_of(self, body: Iterable[ast.AST]) -> Scope:
        """The names that `body` binds. Those of `from x import *` are under `*`."""
        scope: Scope = {}
        for node in _in_scope(body):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    target = alias.name if alias.asname else alias.name.partition(".")[0]
                    scope.setdefault(alias.asname or target, []).append(target)
            elif isinstance(node, ast.ImportFrom):
                base = imported_module(node, self.package)
                for alias in node.names:
                    target = base if alias.name == "*" else f"{base}.{alias.name}"
                    scope.setdefault(alias.asname or alias.name, []).append(target)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                scope.setdefault(node.id, [])
            elif isinstance(node, (*_DEFINITIONS, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)) and node.name:
                scope.setdefault(node.name, [])
            elif isinstance(node, ast.MatchMapping) and node.rest:
                scope.setdefault(node.rest, [])
        return scope

    def deciding(self, name: str) -> list[ast.stmt]:
        """The statements that bind a name, and those that may change its value while the module is imported."""
        binding = self._bindings.get(name, [])
        if self.scope.get(name) or all(map(_binds_constant, binding)):
            return binding
        # A call of a function leaves it as it is; the variables that it changes have their own entries.
        functions = all(isinstance(node, FUNCTIONS) and not node.decorator_list for node in binding)
        effects = [node for node, used in self.effects.items() if name in used]
        return binding if functions else [*binding, *effects, *self._passed_to_own_code.get(name, ())]

    @cached_property
    def effects(self) -> dict[ast.stmt, set[str]]:
        """The statements that do more than bind names, each with the names that it uses, however indirectly."""
        effects = {}
        for statement in filter(_has_effect, self.statements):
            used: set[str] = set()
            new = _names([statement])
            while new:
                used |= new
                new = _names(node for name in new for node in self._bindings.get(name, ())) - used
            effects[statement] = used
        return effects

    @cached_property
    def mutable_state(self) -> set[tuple[str, ...]]:
        """The variables, each with its attributes, that one of its functions assigns or changes in place."""
        changed: set[tuple[str, ...]] = set()
        for function in (node for node in ast.walk(self.tree) if isinstance(node, FUNCTIONS)):
            nodes = list(ast.walk(function))
            local = {node.arg for node in nodes if isinstance(node, ast.arg)}
            local |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
            changed |= {(name,) for node in nodes if isinstance(node, ast.Global) for name in node.names}
            paths = map(_changed_in_place, _in_scope(ast.iter_child_nodes(function)))
            changed |= {path for path in paths if path and path[0] not in local}
        return changed

    @cached_property
    def _passed_to_own_code(self) -> dict[str, list[ast.stmt]]:
        """The statements that hand a variable to one of the module's own functions, which may change it."""
        passed = defaultdict(list)
        for statement in self.statements:
            for node in _in_scope([statement]):
                if isinstance(node, ast.Call) and self.scope.get(getattr(node.func, "id", "")) == []:
                    for name in _names([*node.args, *node.keywords]):
                        passed[name].append(statement)
        return passed

    @cached_property
    def _bindings(self) -> dict[str, list[ast.stmt]]:
        bindings = defaultdict(list)
        for statement in self.statements:
            for name in self.scope_of([statement]):
                bindings[name].append(statement)
        return bindings


def imported_module(node: ast.ImportFrom, package: str) -> str:
    """The absolute name of the module that a `from` statement imports from."""
    above = package.rsplit(".", node.level - 1)[0] if node.level else ""
    return ".".join(filter(None, (above, node.module)))


def _in_scope(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes of `body`, but for those in the scopes that it opens."""
    for node in body:
        yield node
        if isinstance(node, ast.comprehension):
            yield from _in_scope([node.iter, *node.ifs])
        elif not isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            yield from _in_scope(ast.iter_child_nodes(node))


def _names(nodes: Iterable[ast.AST]) -> set[str]:
    return {part.id for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name)}


def _binds_constant(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Constant)


def _has_effect(node: ast.stmt) -> bool:
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return any(map(_changed_in_place, _in_scope([node])))
    return not isinstance(node, (*_DEFINITIONS, ast.Import, ast.ImportFrom))


def _changed_in_place(node: ast.AST) -> tuple[str, ...]:
    """The variable, with its attributes, that `x.y[...] = `, `x.y = ` or a call such as `x.y.append(...)` changes."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in _MUTATORS:
        node = node.func.value
    elif not isinstance(node, ast.Attribute | ast.Subscript) or isinstance(node.ctx, ast.Load):
        return ()
    path: tuple[str, ...] = ()
    while isinstance(node, ast.Attribute | ast.Subscript):
        node, path = node.value, (node.attr, *path) if isinstance(node, ast.Attribute) else ()
    return (node.id, *path) if isinstance(node, ast.Name) else ()
