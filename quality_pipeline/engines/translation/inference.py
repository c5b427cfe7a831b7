"""The type that DuckDB gives to any part of a query. It is asked, as sqlglot's own inference only comes near."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, traverse_scope

from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.translation.operands import Untranslatable


class Types:
    """Finds the type of each node of a tree whose columns are qualified, and keeps it in the node's `meta["type"]`.

    `tables` has the types of the stored tables' columns. A column that is in no query must come with its type.
    """

    def __init__(self, tree: exp.Expr, tables: Mapping[str, Mapping[str, str]], duckdb: DuckDB) -> None:
        self._tables, self._duckdb = tables, duckdb
        self._scopes = {id(scope.expression): scope for scope in traverse_scope(tree)}
        self._described: dict[str, str] = {}

    def of(self, node: exp.Expr) -> str:
        if "type" not in node.meta:
            node.meta["type"] = self._find(node).replace("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ")
        return str(node.meta["type"])

    def projection(self, column: exp.Column) -> exp.Expr:
        """What a name in ORDER BY, which has no table, stands for."""
        query = column.find_ancestor(exp.Select)
        found = [output for output in query.selects if output.alias == column.name] if query else []
        if not found:
            raise Untranslatable
        return found[0].unalias()

    def _find(self, node: exp.Expr) -> str:
        if isinstance(node, exp.Column):
            return self._of_column(node) if node.table else self.of(self.projection(node))
        if isinstance(node, exp.Query):
            return self._of_output(node, 0)
        if isinstance(node, exp.Order | exp.Alias | exp.Distinct):
            return self.of(node.this or node.expressions[0])
        inputs: list[str] = []
        return self._describe(self._alone(node, inputs).sql("duckdb"), inputs)

    def _alone(self, node: exp.Expr, inputs: list[str]) -> exp.Expr:
        """A copy in which columns and subqueries are placeholders of the same types, which `inputs` collects."""
        if isinstance(node, exp.Exists) or (isinstance(node, exp.Predicate) and node.find(exp.Query)):
            return exp.true()
        if isinstance(node, exp.Column | exp.Query):
            inputs.append(self.of(node))
            return exp.column(f"c{len(inputs)}")
        if isinstance(node, exp.Order) and node.this:  # an aggregate's order has no bearing on its type
            return self._alone(node.this, inputs)
        if isinstance(node, exp.Window):
            return exp.Window(this=self._alone(node.this, inputs), over="OVER")
        return rebuilt(node, lambda child: self._alone(child, inputs))

    def _describe(self, expression: str, inputs: list[str]) -> str:
        columns = "".join(f", CAST(NULL AS {kind}) AS c{place}" for place, kind in enumerate(inputs, 1))
        groups = "".join(f", c{place}" for place in range(1, len(inputs) + 1))
        query = f"DESCRIBE SELECT {expression} FROM (SELECT 1 AS c0{columns}) GROUP BY c0{groups}"
        if query not in self._described:
            self._described[query] = self._duckdb.fetch(query)[0][1]
        return self._described[query]

    def _common(self, kinds: list[str]) -> str:
        kinds = list(dict.fromkeys(kinds))
        return self._describe(f"coalesce({', '.join(f'c{i + 1}' for i in range(len(kinds)))})", kinds)

    def _of_column(self, column: exp.Column) -> str:
        query, source = column.find_ancestor(exp.Select), None
        while query and not source:
            source, query = self._scopes[id(query)].sources.get(column.table), query.find_ancestor(exp.Select)
        if isinstance(source, exp.Table) and source.name in self._tables:
            return self._tables[source.name][column.name]
        if isinstance(source, exp.Table) and isinstance(source.this, exp.GenerateSeries):
            inputs: list[str] = []
            return self._describe(f"unnest({self._alone(source.this, inputs).sql('duckdb')})", inputs)
        if not isinstance(source, Scope):
            raise Untranslatable
        rows = source.expression.this if isinstance(source.expression, exp.Lateral) else source.expression
        if isinstance(rows, exp.Values):
            place = rows.alias_column_names.index(column.name)
            return self._common([self.of(row.expressions[place]) for row in rows.expressions])
        if not isinstance(rows, exp.Query):
            raise Untranslatable
        names = source.outer_columns if column.name in source.outer_columns else rows.named_selects
        return self._of_output(rows, names.index(column.name))

    def _of_output(self, query: exp.Expr, place: int) -> str:
        query = query.unnest()
        if not isinstance(query, exp.SetOperation):
            return self.of(query.selects[place])  # type: ignore[attr-defined]
        context = query.find_ancestor(exp.With)
        sides = [query.left] if context and context.recursive else [query.left, query.right]
        return self._common([self._of_output(side, place) for side in sides])


def rebuilt(node: exp.Expr, change: Callable[[exp.Expr], exp.Expr]) -> exp.Expr:
    """A new node like `node`, with each child changed."""

    def changed(value: object) -> object:
        if isinstance(value, list):
            return [changed(item) for item in value]
        return change(value) if isinstance(value, exp.Expr) else value

    return type(node)(**{key: changed(value) for key, value in node.args.items()})
