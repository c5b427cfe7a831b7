"""Rewriting a tree node by node: clauses stay, and each function takes its known form and DuckDB's result type."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar

from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.qualify import qualify

from quality_pipeline.contracts.expressions import Expression, write
from quality_pipeline.engines.dialect import DUCKDB, Dialect
from quality_pipeline.engines.duckdb.engine import DuckDB, reference_duckdb
from quality_pipeline.engines.engine import Relation
from quality_pipeline.engines.translation.aggregates import AGGREGATES
from quality_pipeline.engines.translation.clauses import grouped, ordered_by_all, without_qualify
from quality_pipeline.engines.translation.inference import Types, rebuilt
from quality_pipeline.engines.translation.numbers import NUMBERS
from quality_pipeline.engines.translation.operands import (
    Combination,
    Form,
    Operand,
    Untranslatable,
    filled,
    name_of,
    scale_of,
)
from quality_pipeline.engines.translation.texts import TEXTS
from quality_pipeline.errors import QueryError
from quality_pipeline.names import NameMap, folded

# What means the same in both, or is refused by the engine itself.
_SAME = (
    *(exp.Select, exp.SetOperation, exp.Subquery, exp.With, exp.CTE, exp.From, exp.Join, exp.Lateral, exp.Values),
    *(exp.Table, exp.TableAlias, exp.Alias, exp.Star, exp.Tuple, exp.Where, exp.Having, exp.Qualify, exp.Distinct),
    *(exp.Group, exp.Rollup, exp.Cube, exp.GroupingSets, exp.Order, exp.Ordered, exp.Limit, exp.Offset),
    *(exp.WindowSpec, exp.Case, exp.If, exp.Paren, exp.Neg, exp.Var, exp.Null, exp.Boolean),
    *(exp.And, exp.Or, exp.Not, exp.Is, exp.In, exp.Between, exp.Exists, exp.Any, exp.All),
    *(exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.NullSafeEQ, exp.NullSafeNEQ),
)
_WRAPPERS = (exp.Window, exp.Filter)


class Rewriter(ABC):
    """Translates one query or expression for an engine. A subclass lists what differs on its engine."""

    # The engine's name in messages.
    engine: ClassVar[str]
    # The forms of functions, by `name_of`. `aggregates` has the window functions too.
    scalars: ClassVar[dict[str, Form]] = NUMBERS | TEXTS
    aggregates: ClassVar[dict[str, Form]] = AGGREGATES
    # The engine's name for each of DuckDB's types of single values, decimals apart.
    type_names: ClassVar[dict[str, str]] = {
        **dict.fromkeys(("TINYINT", "SMALLINT", "INTEGER", "UTINYINT", "USMALLINT", '"NULL"'), "INTEGER"),
        **{"BIGINT": "BIGINT", "UINTEGER": "BIGINT", "FLOAT": "REAL", "BOOLEAN": "BOOLEAN", "DATE": "DATE"},
    }
    # The function that rounds a float to a whole one, with halves to the even side.
    round_to_even: ClassVar[str]
    logarithm_bases: ClassVar[tuple[str, ...]] = ("10",)
    # Templates: an exact `total` over a `count` as a float, where `scale` times the total is whole; a value's quantile
    # by interpolation; and an output column with a row for each `step` from `first` to `last`.
    exact_average: ClassVar[str]
    quantile: ClassVar[str]
    series: ClassVar[str]

    types: Types

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._tables: Mapping[str, Relation] = {}

    @staticmethod
    @abstractmethod
    def before_cast(value: Operand, wanted: str) -> str:
        """What the engine must cast to `wanted`, a type of DuckDB's, to get the result of DuckDB's cast of `value`."""

    def query_sql(self, tree: exp.Expr, stored: list[exp.Table], tables: Mapping[str, Relation], duckdb: DuckDB) -> str:
        """Translate a SELECT whose names are in lower case. `stored` are its nodes that name one of `tables`."""
        for table in stored:
            table.meta["stored"] = True
        schema = {t: NameMap((c, DUCKDB.type(kind)) for c, kind in rows.columns.items()) for t, rows in tables.items()}
        untyped: dict[str, object] = {table: dict.fromkeys(columns, "UNKNOWN") for table, columns in schema.items()}
        try:
            tree = qualify(tree, dialect="duckdb", schema=untyped, validate_qualify_columns=False)
        except SqlglotError as error:
            raise QueryError(f"The SQL cannot be translated for {self.engine}: {error}") from None
        self.types, self._tables = Types(tree, NameMap(schema), duckdb), NameMap(tables)
        return self.sql(tree)

    def expression_sql(self, expression: Expression, resolve: Callable[[str], tuple[str, str]]) -> str:
        """Translate a contract's expression. `resolve` gives a column's SQL, and DuckDB's name for its type."""
        tree = expression.tree.copy()
        for column in tree.find_all(exp.Column):
            column.meta["sql"], column.meta["type"] = resolve(column.parts[0].name)
        with reference_duckdb() as duckdb:
            self.types = Types(tree, {}, duckdb)
            return f"({self.sql(tree)})"

    def expand(self, definition: str, operands: Mapping[str, Operand]) -> str:
        """Translate an expression in DuckDB's SQL whose columns stand for operands that are translated already."""
        tree = parse_one(definition, "duckdb")
        for column in tree.find_all(exp.Column):
            column.meta["sql"], column.meta["type"] = operands[column.name].sql, operands[column.name].type
        return self.sql(tree)

    def picked(self, value: Operand, result: str) -> str:
        """The `result` of the engine's `percentile_disc` of a value, made safe to use as one of the value's type."""
        return result

    def is_scalar(self, native: str) -> bool:
        return native in self.type_names or scale_of(native) is not None

    def type_name(self, native: str) -> str:
        """The engine's name for a type of DuckDB's. Raises Untranslatable if it has none."""
        if not self.is_scalar(native):
            raise Untranslatable
        return self.type_names.get(native, native)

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
            return self._typed(node, format(self.operand(node.this), self.types.of(node)))
        if not isinstance(node, _SAME) and node.arg_key != "windows":
            return self._typed(node, self._call(node))
        same = rebuilt(node, self._rewrite)
        is_value = isinstance(node, exp.Case | exp.If) and node.arg_key != "ifs"
        return self._typed(node, write(same, self.dialect.sqlglot)) if is_value else same

    def _typed(self, node: exp.Expr, sql: str) -> str:
        """The node's SQL, cast to the type that DuckDB gives the node."""
        kind = self.types.of(node)
        return self._in_byte_order(f"CAST({sql} AS {self.type_name('VARCHAR' if kind == 'UUID' else kind)})", kind)

    def _column(self, node: exp.Column) -> exp.Expr | str:
        if "sql" in node.meta:
            return self._typed(node, node.meta["sql"])
        if not node.table:
            # PostgreSQL knows an output's name only where it is a whole key of the query's ORDER BY.
            if isinstance(node.parent, exp.Ordered) and isinstance(
                node.find_ancestor(exp.Func, exp.Window, exp.Query), exp.Query
            ):
                return self.dialect.name(node.name)
            return exp.paren(self._rewrite(self.types.projection(node)))
        if not isinstance(node.parent, exp.Alias | exp.Is | exp.Count):
            self.type_name(self.types.of(node))  # a list is text here, and would be compared as such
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
                f"{self._in_byte_order(quoted(name), DUCKDB.type(kind))} AS {quoted(folded(name))}"
                for name, kind in rows.columns.items()
            )
            table.set("this", exp.Var(this=f"(SELECT {', '.join(columns)} FROM {rows.sql} AS t)"))
        return table

    def _series(self, node: exp.GenerateSeries) -> str:
        """`range` or `generate_series` as a bracketed query of one column."""
        start, end = self.operand(node.args["start"]), self.operand(node.args["end"])
        step = self.sql(node.args["step"]) if node.args.get("step") else "1"
        kind = "BIGINT" if start.whole else "TIMESTAMPTZ" if start.type == "TIMESTAMPTZ" else "TIMESTAMP"
        values = self.series.format(first=f"{start:{kind}}", last=f"{end:{kind}}", step=step)
        short = f"WHERE s <> {end:{kind}}" if node.args.get("is_end_exclusive") else ""
        return f"(SELECT s FROM (SELECT {values} AS s) AS t {short})"

    def _in_byte_order(self, sql: str, kind: str) -> str:
        """Text is compared as DuckDB compares it."""
        return sql

    def operand(self, node: exp.Expr) -> Operand:
        sql = self.sql(node)
        return Operand(node, f"({sql})" if isinstance(node, exp.Predicate | exp.Connector | exp.Unary) else sql, self)

    def _call(self, node: exp.Expr) -> str:
        """A function or operator in its form, with any FILTER and OVER around it."""
        call, first = node, []
        while isinstance(call, _WRAPPERS):
            call = call.this
        if isinstance(call, exp.IgnoreNulls) and isinstance(call.this, exp.AnyValue):  # as sqlglot reads any_value
            call = call.this
        call, extra = (call.this, [call.expression]) if isinstance(call, exp.Escape) else (call, [])
        if isinstance(call, exp.WithinGroup):  # `f(share) WITHIN GROUP (ORDER BY value)` is `f(value, share)`
            (key, *others), call = call.expression.expressions, call.this
            if others or key.args.get("desc"):
                raise Untranslatable
            first = [key.this]
        form = self.scalars.get(name_of(call)) or self.aggregates.get(name_of(call))
        if not form:
            raise Untranslatable
        given = [call.args.get(key) for key in call.arg_types]
        children = [child for value in given for child in (value if isinstance(value, list) else [value])]
        operands = [self.operand(child) for child in (*first, *children, *extra) if isinstance(child, exp.Expr)]
        if isinstance(call, exp.Binary) and self.types.of(node) == "FLOAT":  # DuckDB first narrows both sides
            operands = [Operand(side.node, f"{side:FLOAT}", self) for side in operands]
        sql = filled(form, operands)
        template, calls = sql if isinstance(sql, Combination) else ("{}", [sql])
        return template.format(*(self._wrapped(node, each) for each in calls))

    def _wrapped(self, node: exp.Expr, call: str) -> str:
        """The SQL of a call, followed by the FILTER and OVER that `node` has."""
        if not isinstance(node, _WRAPPERS):
            return call
        inner = exp.Var(this=self._wrapped(node.this, call))
        same = rebuilt(node, lambda child: inner if child is node.this else self._rewrite(child))
        return write(same, self.dialect.sqlglot)
