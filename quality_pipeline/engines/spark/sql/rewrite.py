"""The rewriter for Spark."""

from __future__ import annotations

from sqlglot import exp

from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.engines.spark.sql import casts, datetimes, functions
from quality_pipeline.engines.translation.operands import Operand, Untranslatable, scale_of
from quality_pipeline.engines.translation.rewrite import Rewriter
from quality_pipeline.errors import QueryError


class SparkRewriter(Rewriter):
    """Translates DuckDB's SQL for Spark."""

    engine = "Spark"
    scalars = Rewriter.scalars | functions.SCALARS | datetimes.DATETIMES
    aggregates = Rewriter.aggregates | functions.AGGREGATES
    type_names = Rewriter.type_names | casts.TYPE_NAMES
    before_cast = staticmethod(casts.before_cast)
    round_to_even = "rint"
    logarithm_bases = ("2", "10")
    exact_average = "CAST({total} * {scale} AS DOUBLE) / ({count} * {scale}D)"
    quantile = "percentile({0}, {1})"
    # Spark refuses a sequence that starts past its end.
    series = (
        "explode(CASE WHEN {first} = {last} OR ({first} < {last}) = ({first} < {first} + {step}) "
        "THEN sequence({first}, {last}, {step}) END)"
    )

    def type_name(self, native: str) -> str:
        if self.is_scalar(native):
            return super().type_name(native)
        try:
            return self.dialect.type(ColumnType("other", native=native))
        except QueryError:
            raise Untranslatable from None

    def picked(self, value: Operand, result: str) -> str:
        """Spark picks among floats, so an exact number of more digits than a float holds is an error."""
        if value.floating:
            return result
        if not value.whole and scale_of(value.type) is None:
            raise Untranslatable
        error = "raise_error('Spark cannot give the exact median or quantile of numbers with over 15 digits.')"
        return f"CASE WHEN abs({result}) >= 1e{15 - (scale_of(value.type) or 0)} THEN {error} ELSE {result} END"

    def _translate(self, node: exp.Expr) -> exp.Expr | str:
        if isinstance(node, exp.TryCast):
            wanted = self.types.of(node)
            value = casts.before_cast(self.operand(node.this), wanted, "try_cast")
            if wanted.startswith("U"):  # Spark has no unsigned types, so it would not know their ranges
                raise Untranslatable
            return f"try_cast({value} AS {wanted if wanted in ('TINYINT', 'SMALLINT') else self.type_name(wanted)})"
        # Neither can be the operand of a cast.
        if datetimes.is_step(node, self.types):
            return self._call(node)
        if isinstance(node, exp.Explode):
            return f"explode({self.sql(node.this)})"
        if isinstance(node, exp.Bracket) and self.types.of(node.this).endswith("]"):
            if node.expressions[0].is_int and (place := node.expressions[0].to_py()):
                return f"try_element_at({self.sql(node.this)}, {place})"
        if isinstance(node, exp.In) and node.args.get("query") and not _filters(node):
            # Outside a filter Spark gives FALSE for NULL.
            value, rows = self.operand(node.this).sql, self.sql(node.args["query"])
            return f"CASE WHEN {value} IN {rows} THEN TRUE WHEN {value} NOT IN {rows} THEN FALSE END"
        if isinstance(node, exp.Any | exp.All):
            raise Untranslatable
        return super()._translate(node)


def _filters(condition: exp.Expr) -> bool:
    """Whether the condition, or its negation, is a term of a WHERE, HAVING or ON."""
    context = condition.parent.parent if isinstance(condition.parent, exp.Not) else condition.parent
    while isinstance(context, exp.And | exp.Or | exp.Paren):
        context = context.parent
    return isinstance(context, exp.Where | exp.Having | exp.Join)
