"""Whether a table's partition column comes from its inputs' partition columns.

A partition reads its own window of each partitioned input. That gives it all of its rows only if they lie in the same
window there, so a table that is partitioned by another date must say how much it `reads`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, build_scope

from quality_pipeline.names import NameMap, same_name

_TRUNCATIONS = (exp.Alias, exp.Paren, exp.Cast, exp.Date, exp.TsOrDsToDate, exp.DateTrunc, exp.TimestampTrunc)


def aligned_inputs(tree: exp.Expr, column: str, timezone: str, partition_columns: Mapping[str, str]) -> set[str]:
    """The inputs whose partition column the SELECT's `column` is known to be, but for casts and truncations."""
    scope = build_scope(tree)
    return _Tracer(NameMap(partition_columns), timezone).of_output(scope, column) if scope else set()


@dataclass(frozen=True)
class _Tracer:
    """Follows a value back to the partitioned inputs. Each method gives those whose partition column it is."""

    partition_columns: NameMap[str]
    timezone: str

    def of_output(self, scope: Scope, name: str) -> set[str]:
        query = scope.expression
        if isinstance(query, exp.Subquery):
            return self.of_output(scope.derived_table_scopes[0], name) if scope.derived_table_scopes else set()
        if not isinstance(query, exp.Select | exp.SetOperation):
            return set()
        if scope.outer_columns:
            name = _at_same_place(name, scope.outer_columns, _names(query))
        if isinstance(query, exp.SetOperation):
            return self._of_branches(scope, query, name)
        for output, own in zip(query.selects, _names(query), strict=True):
            if same_name(own, name):
                return self._of_value(scope, output)
        for output in (output for output in query.selects if output.is_star):
            star = output.find(exp.Star)
            if not star or star.args.get("rename"):
                return set()
            for replaced in star.args.get("replace") or ():
                if same_name(replaced.alias, name):
                    return self._of_value(scope, replaced)
            if found := self._of_value(scope, exp.column(name, output.text("table") or None)):
                return found
        return set()

    def _of_branches(self, scope: Scope, query: exp.SetOperation, name: str) -> set[str]:
        """An input is aligned if it is so in every branch that reads it."""
        aligned: set[str] = set()
        others: set[str] = set()
        for branch in scope.set_operation_scopes:
            names = _names(branch.expression)
            by_name = query.args.get("by_name") or ("*" in names and "*" in _names(query))
            found = self.of_output(branch, name if by_name else _at_same_place(name, _names(query), names))
            aligned |= found
            others |= self._inputs(branch) - found
        return aligned - others

    def _of_value(self, scope: Scope, value: exp.Expr) -> set[str]:
        value = self._untruncated(value)
        if isinstance(value, exp.Placeholder) and same_name(value.name, "partition_start"):
            return set(self.partition_columns)
        if isinstance(value, exp.Min | exp.Max) and not scope.expression.args.get("group"):
            return self._of_value(scope, value.this)  # one row for the whole window
        if isinstance(value, exp.Coalesce):
            parts = [self._of_value(scope, part) for part in (value.this, *value.expressions)]
            return set().union(*parts) if all(parts) else set()
        equal = [value]
        pairs = [[self._untruncated(side) for side in pair] for pair in _equalities(scope.expression)]
        for member in equal:  # grows, as `a = b AND b = c` makes all three equal
            for pair in pairs:
                if any(_is_same_column(member, side) for side in pair):
                    equal += [side for side in pair if side not in equal]
        return {name for member in equal if isinstance(member, exp.Column) for name in self._of_column(scope, member)}

    def _of_column(self, scope: Scope, column: exp.Column) -> Iterator[str]:
        joins = scope.expression.args.get("joins") or ()
        shared = any(same_name(key.name, column.name) for join in joins for key in join.args.get("using") or ())
        for alias, (_, source) in scope.selected_sources.items():
            if column.table and not shared and not same_name(alias, column.table):
                continue
            if isinstance(source, Scope):
                yield from self.of_output(source, column.name)
            elif not source.alias_column_names and same_name(self.partition_columns.get(source.name, ""), column.name):
                yield self.partition_columns.spelling(source.name) or source.name

    def _inputs(self, scope: Scope) -> set[str]:
        sources = [*(source for _, source in scope.selected_sources.values()), *scope.set_operation_scopes]
        tables = (self.partition_columns.spelling(source.name) for source in sources if isinstance(source, exp.Table))
        return set(filter(None, tables)).union(*(self._inputs(s) for s in sources if isinstance(s, Scope)))

    def _untruncated(self, value: exp.Expr) -> exp.Expr:
        if isinstance(value, exp.AtTimeZone) and value.args["zone"].name == self.timezone:
            return self._untruncated(value.this)
        if isinstance(value, exp.DateBin) and not value.args.get("origin"):  # time_bucket
            return self._untruncated(value.expression)
        return self._untruncated(value.this) if isinstance(value, _TRUNCATIONS) and value.this else value


def _names(query: exp.Expr) -> list[str]:
    """A query's output names. An output that has none goes by its place."""
    outputs = query.selects if isinstance(query, exp.Query) else []
    return [output.alias_or_name or f"#{place}" for place, output in enumerate(outputs)]


def _at_same_place(name: str, names: list[str], others: list[str]) -> str:
    """The one of `others` that stands where `name` does in `names`. A star hides the places, and gives no name."""
    pairs = zip(names, others, strict=False) if "*" not in (*names, *others) else ()
    return next((other for own, other in pairs if same_name(own, name)), "")


def _is_same_column(one: exp.Expr, other: exp.Expr) -> bool:
    if not isinstance(one, exp.Column) or not isinstance(other, exp.Column):
        return False
    return same_name(one.name, other.name) and (not one.table or not other.table or same_name(one.table, other.table))


def _equalities(query: exp.Expr) -> Iterator[tuple[exp.Expr, exp.Expr]]:
    """The two sides of each `=` that the query's joins and WHERE require."""
    where = query.args.get("where")
    for condition in filter(None, [where and where.this, *(j.args.get("on") for j in query.args.get("joins") or ())]):
        condition = condition.unnest()
        for part in condition.flatten() if isinstance(condition, exp.And) else [condition]:
            if isinstance(part, exp.EQ):
                yield part.left, part.right
