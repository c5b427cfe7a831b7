"""Rewriting a tree node by node: clauses stay, and each function takes its known form and DuckDB's result type."""

from __future__ import annotations

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.qualify import qualify

from quality_pipeline.contracts.expressions import Expression, write
from quality_pipeline.engines.dialect import DUCKDB, Dialect
from quality_pipeline.engines.duckdb.engine import DuckDB, reference_duckdb
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.translation.clauses import grouped, ordered_by_all, without_qualify
from quality_pipeline.engines.translation.inference import Types, rebuilt
from quality_pipeline.engines.translation.operands import Form, Operand, Untranslatable, name_of
from quality_pipeline.errors import QueryError

# What means the same in both, or is refused by the engine itself.
_SAME = (
    *(exp.Select, exp.SetOperation, exp.Subquery, exp.With, exp.CTE, exp.From, exp.Join, exp.Lateral, exp.Values),
    *(exp.Table, exp.TableAlias, exp.Alias, exp.Star, exp.Tuple, exp.Where, exp.Having, exp.Qualify, exp.Distinct),
    *(exp.Group, exp.Rollup, exp.Cube, exp.GroupingSets, exp.Order, exp.Ordered, exp.Limit, exp.Offset),
    *(exp.Window, exp.WindowSpec, exp.Filter, exp.Case, exp.If, exp.Paren, exp.Neg, exp.Var, exp.Null, exp.Boolean),
    *(exp.And, exp.Or, exp.Not, exp.Is, exp.In, exp.Between, exp.Exists, exp.Any, exp.All),
    *(exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.NullSafeEQ, exp.NullSafeNEQ),
)
_WRAPPERS = (exp.Window, exp.Filter)


class Rewriter(ABC):
    """`engine` is its name for users. `aggregates` has the window functions too."""

    engine: ClassVar[str]
    dialect: ClassVar[Dialect]
    operands: ClassVar[type[Operand]]
    scalars: ClassVar[Mapping[str, Form]]
    aggregates: ClassVar[Mapping[str, Form]]

    def __init__(self, types: Types, tables: Mapping[str, Relation]) -> None:
        self._types, self._tables = types, tables

    @classmethod
    def query_sql(cls, tree: exp.Expr, stored: list[exp.Table], tables: Mapping[str, Relation], duckdb: DuckDB) -> str:
        """A SELECT whose names are in lower case, and its nodes that name one of `tables`."""
        for table in stored:
            table.meta["stored"] = True
        schema = {t: {c.lower(): DUCKDB.type(kind) for c, kind in rows.columns.items()} for t, rows in tables.items()}
        untyped: dict[str, object] = {table: dict.fromkeys(columns, "UNKNOWN") for table, columns in schema.items()}
        try:
            tree = qualify(tree, dialect="duckdb", schema=untyped, validate_qualify_columns=False)
        except SqlglotError as error:
            raise QueryError(f"The SQL cannot be translated for {cls.engine}: {error}") from None
        return cls(Types(tree, schema, duckdb), tables).sql(tree)

    @classmethod
    def expression_sql(cls, expression: Expression, resolve: Callable[[str], tuple[str, str]]) -> str:
        tree = expression.tree.copy()
        for column in tree.find_all(exp.Column):
            column.meta["sql"], column.meta["type"] = resolve(column.parts[0].name)
        with reference_duckdb() as duckdb:
            return f"({cls(Types(tree, {}, duckdb), {}).sql(tree)})"

    def sql(self, node: exp.Expr) -> str:
        return write(self._rewrite(node), self.dialect.sqlglot)

    def _rewrite(self, node: exp.Expr) -> exp.Expr:
        try:
            result = self._translate(node)
        except Untranslatable:
            shown = node.sql("duckdb", identify=False, comments=False).replace('"', "")[:120].strip()
            raise QueryError(
                f"`{shown}` has no known equal in {self.engine}. Write it another way or, in a .sql file, start with "
                f"`-- dialect: {self.dialect.sqlglot}` and use {self.engine}'s own SQL."
            ) from None
        return exp.Var(this=result) if isinstance(result, str) else result

    def _translate(self, node: exp.Expr) -> exp.Expr | str:
        if isinstance(node, exp.Identifier):
            return self.dialect.name(node.name)
        if isinstance(node, exp.Column):
            return self._column(node)
        if isinstance(node, exp.Literal | exp.Null):
            return self._literal(node)
        if isinstance(node, exp.Table):
            return self._table(node)
        if isinstance(node, exp.Select):
            return without_qualify(grouped(node, rebuilt(node, self._rewrite), self.aggregates))
        if isinstance(node, exp.Order) and node.expressions[0].this == exp.var("ALL"):
            return ordered_by_all(node)
        if node.args.get("by_name") or node.args.get("method") in ("ASOF", "POSITIONAL"):
            raise Untranslatable
        if type(node) is exp.Cast:
            return self._typed(node, format(self._operand(node.this), self._types.of(node)))
        if isinstance(node, exp.IgnoreNulls):  # which sqlglot puts around any_value
            return self._typed(node, self._call(node.this if isinstance(node.this, exp.AnyValue) else node))
        if not isinstance(node, _SAME):
            return self._typed(node, self._call(node))
        same = rebuilt(node, self._rewrite)
        is_value = isinstance(node, (exp.Case, exp.If, *_WRAPPERS)) and node.arg_key not in ("ifs", "windows")
        return self._typed(node, write(same, self.dialect.sqlglot)) if is_value else same

    def _typed(self, node: exp.Expr, sql: str) -> str:
        if isinstance(node.parent, _WRAPPERS) and node.arg_key == "this":
            return sql
        kind = self._types.of(node)
        return self._in_byte_order(
            f"CAST({sql} AS {self.operands.spelling('VARCHAR' if kind == 'UUID' else kind)})", kind
        )

    def _column(self, node: exp.Column) -> exp.Expr | str:
        if "sql" in node.meta:
            return self._in_byte_order(
                f"CAST({node.meta['sql']} AS {self.operands.spelling(node.meta['type'])})", node.meta["type"]
            )
        if not node.table:
            # PostgreSQL knows an output's name only where it is a whole key of the query's ORDER BY.
            if isinstance(node.parent, exp.Ordered) and isinstance(
                node.find_ancestor(exp.Func, exp.Window, exp.Query), exp.Query
            ):
                return self.dialect.name(node.name)
            return exp.paren(self._rewrite(self._types.projection(node)))
        if not isinstance(node.parent, exp.Alias | exp.Is | exp.Count):
            self.operands.spelling(self._types.of(node))  # a list is text here, and would be compared as such
        return f"{self.dialect.name(node.table)}.{self.dialect.name(node.name)}"

    def _literal(self, node: exp.Expr) -> exp.Expr | str:
        """Left for the engine to fit to its neighbour, as DuckDB does, unless it makes a column by itself."""
        alone = isinstance(node.parent, exp.Alias) or isinstance(node.parent and node.parent.parent, exp.Values)
        if isinstance(node, exp.Null):
            return node.copy()
        if node.is_string:
            return self._typed(node, self.dialect.text(node.name)) if alone else self.dialect.text(node.name)
        return self._typed(node, node.name) if "e" in node.name.lower() else node.copy()

    def _table(self, node: exp.Table) -> exp.Expr:
        if isinstance(node.this, exp.GenerateSeries):
            return exp.Table(this=exp.Var(this=self._series(node.this)), alias=self._rewrite(node.args["alias"]))
        table = rebuilt(node, self._rewrite)
        if node.meta.get("stored"):
            rows, quoted = self._tables[node.name], self.dialect.name
            columns = (
                f"{self._in_byte_order(quoted(name), DUCKDB.type(kind))} AS {quoted(name.lower())}"
                for name, kind in rows.columns.items()
            )
            table.set("this", exp.Var(this=f"(SELECT {', '.join(columns)} FROM {rows.sql} AS t)"))
        return table

    @abstractmethod
    def _series(self, node: exp.GenerateSeries) -> str:
        """A bracketed query of one column."""

    def _in_byte_order(self, sql: str, kind: str) -> str:
        """Text is compared as DuckDB compares it."""
        return sql

    def _operand(self, node: exp.Expr) -> Operand:
        sql = self.sql(node)
        return self.operands(
            node, f"({sql})" if isinstance(node, exp.Predicate | exp.Connector | exp.Unary) else sql, self._types.of
        )

    def _call(self, node: exp.Expr) -> str:
        call, extra = (node.this, [node.expression]) if isinstance(node, exp.Escape) else (node, [])
        form = self.scalars.get(name_of(call)) or self.aggregates.get(name_of(call))
        if not form:
            raise Untranslatable
        given = [call.args.get(key) for key in call.arg_types]
        children = [child for value in given for child in (value if isinstance(value, list) else [value])]
        operands = [self._operand(child) for child in (*children, *extra) if isinstance(child, exp.Expr)]
        return _filled(form, operands)


def _filled(form: Form, operands: list[Operand]) -> str:
    """Every operand must have a place, as one that is left out would change the meaning."""
    if callable(form):
        try:
            inspect.signature(form).bind(*operands)
        except TypeError:
            raise Untranslatable from None
        return form(*operands)
    template = form.get(len(operands)) if isinstance(form, dict) else form
    if not template or len(set(re.findall(r"\{(\d)", template))) != len(operands):
        raise Untranslatable
    return template.format(*operands)
