"""Whether Python code is known to be pure: whether its arguments alone decide its result.

The code's syntax is followed through its own module and the first-party modules that it imports. Every library name
and every method that it can reach must be on the lists of `known_pure`. Nothing is run.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from quality_pipeline.project import known_pure
from quality_pipeline.project.source_modules import COMPREHENSIONS, FUNCTIONS, Scope, SourceModule

_DECORATORS = {"quality_pipeline.table", "quality_pipeline.check"}
_DATE_PARSERS = {"Timestamp", "to_datetime", "Period", "date_range"}
_CALL_BY_NAME = {"agg", "aggregate", "apply", "transform"}


class _NotKnownError(Exception):
    """Ends the search at the first thing that is not known to be pure. Its text is the reason."""

    @classmethod
    def of(cls, verb: str, what: str) -> _NotKnownError:
        return cls(f"it {verb} {what}, which is not known to be pure")


@dataclass
class PuritySearch:
    """A search of all that some statements can reach. `modules` are the first-party modules, by name.

    `takes_handle` says that the code has a `qp.Table`, whose methods take SQL, and `takes_context` that it has
    Dagster's context. A `script` is a notebook's code, which runs once from top to bottom.
    """

    modules: Mapping[str, SourceModule]
    takes_handle: bool = False
    takes_context: bool = False
    script: SourceModule | None = None
    _visited: set[ast.stmt] = field(default_factory=set)
    _entered: set[SourceModule] = field(default_factory=set)
    own_methods: set[str] = field(default_factory=set)
    called_methods: list[str] = field(default_factory=list)

    def volatile_reason(self, module: SourceModule, statements: Iterable[ast.stmt]) -> str | None:
        """The first thing that is not known to be pure, in words, or None if there is none."""
        try:
            self.visit(module, statements)
            for method in self.called_methods:
                if method not in self.own_methods and method not in known_pure.METHODS:
                    raise _NotKnownError.of("calls", f".{method}()")
        except _NotKnownError as reason:
            return str(reason)
        except RecursionError:
            return "its code is nested too deeply to follow"
        return None

    def visit(self, module: SourceModule, statements: Iterable[ast.stmt]) -> None:
        for statement in statements:
            if statement not in self._visited:
                self._visited.add(statement)
                _Visitor(self, module).visit(statement)
        if module not in self._entered:
            self._entered.add(module)
            # As in `settings.RATE = ...` or `settings.load()`, which change another of the user's modules.
            own = {name for name, targets in module.scope.items() if any(map(self._first_party, targets))}
            self.visit(module, [statement for statement, used in module.effects.items() if used & own])

    def is_pure_global(self, module: SourceModule, name: str, attributes: Sequence[str]) -> bool | None:
        """Follows a module's name. None if it is a value of the module's own, whose attributes say nothing."""
        if module is not self.script and self._is_changed(module, name, attributes):
            raise _NotKnownError(f"it uses {name}, which a function changes")
        if name in module.scope:
            self.visit(module, module.deciding(name))
            return self.is_pure_import(module.scope[name], attributes)
        stars = module.scope.get("*", [])
        if own := [star for star in stars if star in self.modules and name in self.modules[star].scope]:
            return self.is_pure_import([f"{star}.{name}" for star in own], attributes)
        if known_pure.is_pure_name(".".join(["builtins", name, *attributes])):
            return True
        return bool(stars) and self.is_pure_import([f"{star}.{name}" for star in stars], attributes)

    def is_pure_import(self, targets: Sequence[str], attributes: Sequence[str]) -> bool | None:
        """As `is_pure_global`, for a name that is imported from any of `targets`."""
        verdicts: list[bool | None] = []
        for dotted in (".".join([target, *attributes]) for target in targets):
            if not (home := self._first_party(dotted)):
                verdicts.append(known_pure.is_pure_name(dotted))
            elif rest := dotted.removeprefix(home).split(".")[1:]:
                verdict = self.is_pure_global(self.modules[home], rest[0], rest[1:])
                verdicts.append(verdict if rest[1:] else verdict is not False)
            else:
                verdicts.append(False)  # a whole module as a value
        return False if False in verdicts else True if verdicts and all(verdicts) else None

    def _is_changed(self, module: SourceModule, name: str, attributes: Sequence[str]) -> bool:
        """Whether a function of the module changes this variable, be it its own or another first-party module's."""
        targets = module.scope.get(name, [])
        if targets and not any(map(self._first_party, targets)):
            return False  # as in `np.append(...)`
        variable = (name, *attributes[:1]) if self.modules.keys() & targets else (name,)
        return any(path[: len(variable)] == variable for path in module.mutable_state)

    def _first_party(self, dotted: str) -> str | None:
        """The first-party module that a dotted name is, or lies in."""
        return max((name for name in self.modules if f"{dotted}.".startswith(f"{name}.")), key=len, default=None)


class _Visitor(ast.NodeVisitor):
    """Walks one statement of a module, knowing which names are local at each point."""

    def __init__(self, search: PuritySearch, module: SourceModule) -> None:
        self.search, self.module = search, module
        self.scopes: list[Scope] = []

    def visit(self, node: ast.AST) -> None:
        if isinstance(node, FUNCTIONS):
            self._function(node)
        elif isinstance(node, COMPREHENSIONS):
            self.visit(node.generators[0].iter)
            self._within(self.module.scope_of(part.target for part in node.generators), ast.iter_child_nodes(node))
        elif isinstance(node, ast.Name | ast.Attribute):
            self._reference(node, called=False)
        else:
            super().visit(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        members = self.module.scope_of(node.body)
        self.search.own_methods.update(members)
        self._each([*node.decorator_list, *node.bases, *node.keywords])
        # A member hides no outer name from the methods.
        outer = {name for scope in (self.module.scope, *self.scopes) for name in scope} | set(dir(builtins))
        self._within({name: targets for name, targets in members.items() if name not in outer}, node.body)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        self._annotation(node.annotation)
        self._each([node.target, node.value])

    def visit_Global(self, node: ast.Global) -> None:
        if self.module is not self.search.script:
            raise _NotKnownError(f"it uses {node.names[0]}, which a function changes")

    def visit_Subscript(self, node: ast.Subscript) -> None:
        self._each([node.value] if isinstance(node.slice, ast.Constant) else [node.value, node.slice])

    def visit_Constant(self, node: ast.Constant) -> None:
        if known_pure.is_clock_text(node.value):
            raise _NotKnownError.of("uses", f"the time {node.value!r}")

    def visit_Call(self, node: ast.Call) -> None:
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
        arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
        texts = {known_pure.literal_text(part) for value in arguments for part in getattr(value, "elts", [value])}
        if (name in _DATE_PARSERS and any(map(known_pure.is_time_of_day, arguments))) or (
            name in _CALL_BY_NAME and texts & known_pure.IMPURE_ATTRIBUTES
        ):
            raise _NotKnownError.of("calls", f"{name}({ast.unparse(arguments[0])})")
        if name == "run_line_magic" and "matplotlib" in texts:
            return
        if isinstance(node.func, ast.Attribute) and self._is_pure_with_arguments(node.func.attr, node):
            self.visit(node.func.value)
        elif isinstance(node.func, ast.Name | ast.Attribute):
            self._reference(node.func, called=True)
        else:
            self.visit(node.func)
        self._each(arguments)

    def _is_pure_with_arguments(self, method: str, call: ast.Call) -> bool:
        """For the methods whose arguments decide whether they are pure."""
        text = known_pure.literal_text(call.args[0]) if call.args else None
        if self.search.takes_handle and method in ("sql", "select", "where"):
            if not text or not known_pure.is_pure_sql(text):
                raise _NotKnownError.of("runs", f"the SQL of .{method}()")
            return True
        if method in ("query", "eval") and text:
            scopes = [self.module.scope, *self.scopes] if self.module is self.search.script else self.scopes
            names = {name for scope in scopes for name, targets in scope.items() if not targets}
            return known_pure.is_pure_frame_expression(text, names)
        if method == "read":
            return self.search.takes_handle and not call.args and not call.keywords
        # Without a time zone, these take the machine's.
        return len(call.args) + len(call.keywords) == {"astimezone": 1, "fromtimestamp": 2}.get(method)

    def _reference(self, node: ast.Name | ast.Attribute, *, called: bool) -> None:
        """A name, or a chain of attributes on any value."""
        base, attributes = _split(node)
        pure = None
        if not isinstance(base, ast.Name):
            self.visit(base)
        elif attributes or isinstance(base.ctx, ast.Load):
            pure = self._is_pure(base.id, attributes)
        if pure is False:
            raise _NotKnownError.of("calls" if called else "uses", ast.unparse(node))
        if pure is None and (impure := known_pure.IMPURE_ATTRIBUTES.intersection(attributes)):
            raise _NotKnownError.of("calls", f".{min(impure)}()")
        if pure is None and attributes and called:
            self.search.called_methods.append(attributes[-1])

    def _is_pure(self, name: str, attributes: list[str]) -> bool | None:
        scope = next((scope for scope in reversed(self.scopes) if name in scope), None)
        if scope is None:
            return self.search.is_pure_global(self.module, name, attributes)
        if name == "context" and self.search.takes_context and not known_pure.CONTEXT.intersection(attributes[:1]):
            return False
        return self.search.is_pure_import(scope[name], attributes)

    def _function(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> None:
        parameters = [part for part in ast.iter_child_nodes(node.args) if isinstance(part, ast.arg)]
        self._each(part for part in getattr(node, "decorator_list", ()) if not self._is_our_decorator(part))
        self._each([*node.args.defaults, *node.args.kw_defaults])
        for parameter in parameters:
            self._annotation(parameter.annotation)
        body = node.body if isinstance(node.body, list) else [node.body]
        self._within({parameter.arg: [] for parameter in parameters} | self.module.scope_of(body), body)

    def _annotation(self, annotation: ast.expr | None) -> None:
        """A library's type does nothing there, but the user's own class brings its methods and defaults."""
        if annotation and (text := known_pure.literal_text(annotation)) and text.isidentifier():
            annotation = ast.Name(text, ast.Load())
        for node in ast.walk(annotation) if annotation else ():
            if isinstance(node, ast.Call):
                self.visit(node)
            elif isinstance(node, ast.Name | ast.Attribute):
                base, attributes = _split(node)
                if isinstance(base, ast.Name):
                    self._is_pure(base.id, attributes)

    def _is_our_decorator(self, node: ast.expr) -> bool:
        base, attributes = _split(node.func if isinstance(node, ast.Call) else node)
        targets = self.module.scope.get(getattr(base, "id", ""), ())
        return any(".".join([target, *attributes]) in _DECORATORS for target in targets)

    def _within(self, scope: Scope, nodes: Iterable[ast.AST]) -> None:
        self.scopes.append(scope)
        self._each(nodes)
        self.scopes.pop()

    def _each(self, nodes: Iterable[ast.AST | None]) -> None:
        for node in filter(None, nodes):
            self.visit(node)


def _split(node: ast.expr) -> tuple[ast.expr, list[str]]:
    """`a.b.c` as `a` and its attributes."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    return node, attributes
