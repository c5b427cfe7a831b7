"""The rewriter for Spark."""

from __future__ import annotations

import re

from sqlglot import exp

from quality_pipeline.engines.spark.dialect import SPARK
from quality_pipeline.engines.spark.sql.moments import MOMENTS, is_step
from quality_pipeline.engines.spark.sql.numbers import AGGREGATES, SCALARS
from quality_pipeline.engines.spark.sql.operands import SparkOperand
from quality_pipeline.engines.spark.sql.texts import TEXTS
from quality_pipeline.engines.translation.operands import Untranslatable
from quality_pipeline.engines.translation.rewrite import Rewriter


class SparkRewriter(Rewriter):
    engine, dialect, operands = "Spark", SPARK, SparkOperand
    scalars, aggregates = SCALARS | TEXTS | MOMENTS, AGGREGATES

    def _translate(self, node: exp.Expr) -> exp.Expr | str:
        if isinstance(node, exp.TryCast):
            operand = self._operand(node.this)
            assert isinstance(operand, SparkOperand)
            return operand.tried(self._types.of(node))
        # Neither can be the operand of a cast.
        if is_step(node, self._types.of):
            return self._call(node)
        if isinstance(node, exp.Explode):
            return f"explode({self.sql(node.this)})"
        if isinstance(node, exp.Bracket) and self._types.of(node.this).endswith("]"):
            # sqlglot may have shifted the index. Written out again, it is DuckDB's.
            if place := re.search(r"\[(-?[1-9]\d*)\]$", node.sql("duckdb")):
                return f"try_element_at({self.sql(node.this)}, {place[1]})"
        if isinstance(node, exp.In) and node.args.get("query") and not _filters(node):
            # Outside a filter Spark gives FALSE for NULL.
            value, rows = self._operand(node.this), self.sql(node.args["query"])
            return f"CASE WHEN {value} IN {rows} THEN TRUE WHEN {value} NOT IN {rows} THEN FALSE END"
        if isinstance(node, exp.Any | exp.All):
            raise Untranslatable
        return super()._translate(node)

    def _series(self, node: exp.GenerateSeries) -> str:
        start, end = self._operand(node.args["start"]), self._operand(node.args["end"])
        step = self.sql(node.args["step"]) if node.args.get("step") else "1"
        kind = "BIGINT" if start.whole else "TIMESTAMPTZ" if start.type == "TIMESTAMPTZ" else "TIMESTAMP"
        first, last = f"{start:{kind}}", f"{end:{kind}}"
        # Spark refuses a series that starts past its end.
        arrives = f"{first} = {last} OR ({first} < {last}) = ({first} < {first} + {step})"
        values = f"CASE WHEN {arrives} THEN sequence({first}, {last}, {step}) END"
        short = f"WHERE s <> {last}" if node.args.get("is_end_exclusive") else ""
        return f"(SELECT s FROM (SELECT explode({values}) AS s) AS t {short})"


def _filters(condition: exp.Expr) -> bool:
    """Whether the condition, or its negation, is a term of a WHERE, HAVING or ON."""
    context = condition.parent.parent if isinstance(condition.parent, exp.Not) else condition.parent
    while isinstance(context, exp.And | exp.Or | exp.Paren):
        context = context.parent
    return isinstance(context, exp.Where | exp.Having | exp.Join)
