"""Column lineage: which columns of its input tables each column of a SELECT is made from.

It errs on one side only. SQL that is not followed here is taken to use every column that it could reach, and the
inputs' columns need not be known, so a query can be traced before anything is built.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from sqlglot import exp

from quality_pipeline.names import NameMap, NameSet

_GENERATORS = (exp.Unnest, exp.Explode, exp.GenerateSeries, exp.Repeat)
_GENERATOR_NAMES = NameSet(("range", "json_each"))


class Origin(NamedTuple):
    """A column of an input table. No `column` means any of them, and no `table` something outside the pipeline."""

    table: str | None
    column: str | None = None


Origins = frozenset[Origin]


@dataclass(frozen=True)
class Output:
    """One column of a relation. With `many`, an unknown number of columns whose names are unknown too.

    Those of an input table's `*` keep their names there: `of_table` is that table.
    """

    name: str | None
    origins: Origins
    many: bool = False
    of_table: str | None = None


@dataclass(frozen=True)
class Lineage:
    """The columns of a relation. Without `ordered`, their places are not known.

    `values_as_names` are the columns whose values a PIVOT turns into the names of columns.
    """

    outputs: Sequence[Output]
    ordered: bool = True
    values_as_names: Origins = frozenset()

    @classmethod
    def of_table(cls, table: str, columns: Iterable[str], *, complete: bool) -> Lineage:
        """`complete`: these are all of its columns, in their order."""
        outputs = [Output(name, frozenset([Origin(table, name)])) for name in columns]
        rest = Output(None, frozenset([Origin(table)]), many=True, of_table=table)
        return cls(outputs if complete else [*outputs, rest], ordered=complete)

    @classmethod
    def untraced(cls, origins: Iterable[Origin]) -> Lineage:
        return cls([Output(None, frozenset(origins), many=True)], ordered=False)

    @cached_property
    def named(self) -> NameMap[Origins]:
        """The columns whose names are known. Of two with one name, the later is renamed, so both count."""
        named: NameMap[Origins] = NameMap()
        earlier: Origins = frozenset()
        tables: list[str] = []
        for output in self.outputs:
            if output.name is not None:
                same = named.get(output.name, earlier.union(Origin(table, output.name) for table in tables))
                named[output.name] = same | output.origins
            elif output.of_table:
                tables.append(output.of_table)
            elif output.many:
                earlier |= output.origins
        return named

    @cached_property
    def unnamed(self) -> list[Output]:
        return [output for output in self.outputs if output.name is None]

    @cached_property
    def everything(self) -> Origins:
        return frozenset().union(*(output.origins for output in self.outputs))

    @property
    def by_place(self) -> bool:
        return self.ordered and not any(output.many for output in self.unnamed)

    def origins(self, name: str) -> Origins | None:
        """What the column is made from, or None if the relation cannot have it."""
        if name in self.named:
            return self.named[name]
        found = [frozenset([Origin(o.of_table, name)]) if o.of_table else o.origins for o in self.unnamed]
        if (copy := re.fullmatch(r"(.+)[_:]\d+", name)) and copy[1] in self.named:  # the second `id` is `id_1`
            found += [self.named[copy[1]], *(o.origins for o in self.unnamed if not o.of_table)]
        return frozenset().union(*found) if found else None

    def renamed(self, names: Sequence[str]) -> Lineage:
        """Under a list of aliases, as in `t(a, b)`."""
        if not names:
            return self
        if not self.by_place:
            return Lineage([*(Output(name, self.everything) for name in names), *self.outputs], ordered=False)
        first = [Output(name, output.origins) for name, output in zip(names, self.outputs, strict=False)]
        return Lineage([*first, *self.outputs[len(names) :]])


def trace(query: exp.Expr, tables: Mapping[str, Lineage]) -> Lineage:
    """The lineage of a SELECT over `tables`, in one pass."""
    anything = frozenset(Origin(name) for name in tables)
    pivoted: set[Origin] = set()
    try:
        found = _Scope(NameMap(tables), NameMap(), anything, pivoted).query(query)
    except RecursionError:
        found = Lineage.untraced(anything)
    return replace(found, values_as_names=frozenset(pivoted))


@dataclass
class _Scope:
    """What the names in one SELECT can mean: its `sources` by alias, its earlier `aliases`, and the `outer` query's."""

    tables: NameMap[Lineage]
    ctes: NameMap[Lineage]
    anything: Origins
    pivoted: set[Origin]
    outer: _Scope | None = None
    sources: list[tuple[NameSet, Lineage]] = field(default_factory=list)
    aliases: NameMap[Origins] = field(default_factory=NameMap)
    merges_columns: bool = False

    def query(self, node: exp.Expr) -> Lineage:
        scope = _Scope(self.tables, NameMap(self.ctes), self.anything, self.pivoted, outer=self)
        if with_ := node.args.get("with_"):
            for cte in with_.expressions:
                if with_.recursive and cte.alias in NameSet(table.name for table in cte.this.find_all(exp.Table)):
                    scope.ctes[cte.alias] = Lineage.untraced(self.anything)
                scope.ctes[cte.alias] = scope.query(cte.this).renamed(cte.alias_column_names)
        if isinstance(node, exp.Select) and not node.args.get("match"):
            return scope._select(node)
        if isinstance(node, exp.SetOperation):
            return _combined(scope.query(node.left), scope.query(node.right), by_name=bool(node.args.get("by_name")))
        if isinstance(node, exp.Subquery | exp.Table | exp.Values | exp.Pivot):
            scope._add(node)
            return scope._star()
        return Lineage.untraced(self.anything)

    def _select(self, node: exp.Select) -> Lineage:
        if from_ := node.args.get("from_"):
            self._add(from_.this)
        self._add_joins(node)
        outputs: list[Output] = []
        ordered = True
        for item in node.expressions:
            found = self._item(item)
            outputs += found.outputs
            ordered &= found.ordered
            if isinstance(item, exp.Alias):
                self.aliases[item.alias] = self.aliases.get(item.alias, frozenset()) | found.everything
        return Lineage(outputs, ordered)

    def _add(self, node: exp.Expr) -> None:
        """Take in one item of the FROM clause."""
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            cte = None if node.db else self.ctes.get(node.name)
            found = cte or self.tables.get(node.name) or Lineage.untraced([Origin(None)])
        elif isinstance(node, exp.Subquery | exp.Lateral) and isinstance(node.this, exp.Query | exp.Table | exp.Pivot):
            found = self.query(node.this)
        elif isinstance(node, exp.Pivot):
            self._add(node.this)
            return self._pivot(node)
        elif isinstance(node, exp.Values | exp.Unnest) or _generates(node.this):
            found = Lineage.untraced(self._expression(node))
        else:
            found = Lineage.untraced([*self.anything, Origin(None)])
        self.sources.append((NameSet([node.alias_or_name]), found.renamed(node.alias_column_names)))
        return self._add_joins(node)

    def _add_joins(self, node: exp.Expr) -> None:
        for lateral in node.args.get("laterals") or ():
            self._add(lateral)
        for pivot in node.args.get("pivots") or ():
            self._pivot(pivot)
        for join in node.args.get("joins") or ():
            self.merges_columns |= bool(join.args.get("using") or join.method or join.kind in ("SEMI", "ANTI"))
            self._add(join.this)
            self._add_joins(join)

    def _pivot(self, node: exp.Pivot) -> None:
        if node.this and not node.unpivot:  # the other form lists its names
            self.pivoted.update(*map(self._expression, node.expressions))
        self.sources = [(NameSet(), Lineage.untraced(self._star().everything))]

    def _item(self, item: exp.Expr) -> Lineage:
        """The columns that one item of the select list gives."""
        if isinstance(item, exp.Star):
            return self._modified(self._star(), item)
        qualified = isinstance(item, exp.Column) and isinstance(item.this, exp.Star) and not item.db
        if qualified and (sources := self._called(item.text("table"))):
            return self._modified(sources[0], item.this)
        origins = self._expression(item)
        name = item.output_name if isinstance(item, exp.Alias | exp.Column) else None
        own = list(item.walk(prune=lambda node: isinstance(node, exp.Query)))
        if any(_is_wildcard(node) for node in own):
            return Lineage.untraced(origins)
        if any(isinstance(node, exp.Explode | exp.Unnest) for node in own):  # a struct becomes several columns
            return Lineage([Output(name, origins), Output(None, origins, many=True)])
        return Lineage([Output(name, origins)])

    def _star(self) -> Lineage:
        outputs = [output for _, source in self.sources for output in source.outputs]
        return Lineage(outputs, not self.merges_columns and all(source.ordered for _, source in self.sources))

    def _modified(self, columns: Lineage, star: exp.Star) -> Lineage:
        """After EXCLUDE, REPLACE and RENAME."""
        excluded, replaced, renamed = (star.args.get(key) or [] for key in ("except_", "replace", "rename"))
        dropped = NameSet(column.name for column in excluded if not column.args.get("table"))
        new = [Output(item.alias, self._expression(item.this)) for item in (*replaced, *renamed)]
        kept = [output for output in columns.outputs if output.name not in dropped]
        exact = not new and len(dropped) == len(excluded) and not star.args.get("ilike")
        return Lineage([*kept, *new], columns.ordered and exact)

    def _expression(self, root: exp.Expr) -> Origins:
        found: set[Origin] = set()
        pending = [root]
        while pending:
            node = pending.pop()
            if isinstance(node, exp.Query):
                found |= self.query(node).everything
            elif _is_wildcard(node) or isinstance(node, exp.PositionalColumn):
                found.update(*(scope._star().everything for scope in self._chain()))
            elif path := _path(node):
                found |= self._reference(path)
            elif not isinstance(node, exp.TableAlias | exp.DataType):
                pending += [node.this] if isinstance(node, exp.Alias) else node.iter_expressions()
        return frozenset(found)

    def _reference(self, path: Sequence[str]) -> Origins:
        """A dotted name may be a table's column, a column's field, or a whole row."""
        for place, alias in enumerate(path[:-1]):
            if sources := self._called(alias):
                found = [source.origins(path[place + 1]) for source in sources]
                found = [source.everything if o is None else o for source, o in zip(sources, found, strict=True)]
                found += [source.named.get(path[0]) for scope in self._chain() for _, source in scope.sources]
                return frozenset().union(*filter(None, found))
        return self._column(path[0])

    def _column(self, name: str) -> Origins:
        found = set(self.aliases.get(name, ()))
        sources = [source for _, source in self.sources]
        certain = [source for source in sources if name in source.named]
        # Two sources with the name would be an error, unless the join makes one column of them.
        for source in certain if certain and not self.merges_columns else sources:
            found |= source.origins(name) or frozenset()
        if not certain:
            found.update(*(source.everything for source in self._called(name)))
            found |= self.outer._column(name) if self.outer else frozenset()
        if not found and not certain and name not in self.aliases:  # as in `unnamed_subquery`
            found.update(*(source.everything for alias, source in self.sources if "" in alias))
        return frozenset(found)

    def _called(self, alias: str) -> list[Lineage]:
        return [source for scope in self._chain() for names, source in scope.sources if alias in names]

    def _chain(self) -> Iterator[_Scope]:
        scope: _Scope | None = self
        while scope:
            yield scope
            scope = scope.outer


def _combined(left: Lineage, right: Lineage, *, by_name: bool) -> Lineage:
    """The columns of a UNION, INTERSECT or EXCEPT."""
    if by_name:
        return Lineage([*left.unnamed, *right.unnamed, *left.outputs, *right.outputs], ordered=False)
    if left.by_place and right.by_place and len(left.outputs) == len(right.outputs):
        pairs = zip(left.outputs, right.outputs, strict=True)
        return Lineage([Output(one.name, one.origins | other.origins) for one, other in pairs])
    return Lineage([Output(None, right.everything, many=True), *left.outputs], ordered=False)


def _path(node: exp.Expr) -> list[str] | None:
    """The parts of a plain dotted name. The `email` of `email.lower()` and a lambda's parameter are such names too."""
    if isinstance(node, exp.Identifier | exp.Var | exp.TableColumn):
        return [node.name]
    if isinstance(node, exp.Column) and isinstance(node.this, exp.Identifier):
        return [part.name for part in node.parts]
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier) and (path := _path(node.this)):
        return [*path, node.expression.name]
    return None


def _is_wildcard(node: exp.Expr) -> bool:
    return isinstance(node, exp.Columns) or (isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count))


def _generates(call: object) -> bool:
    """Whether a table function makes its rows from its arguments alone."""
    return isinstance(call, _GENERATORS) or (isinstance(call, exp.Anonymous) and call.name in _GENERATOR_NAMES)
