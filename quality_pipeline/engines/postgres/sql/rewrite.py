"""The rewriter for PostgreSQL."""

from __future__ import annotations

from sqlglot import exp

from quality_pipeline.engines.postgres.sql import casts, datetimes, functions
from quality_pipeline.engines.translation.rewrite import Rewriter
from quality_pipeline.engines.translation.texts import delimiter


class PostgresRewriter(Rewriter):
    """Translates DuckDB's SQL for PostgreSQL."""

    engine = "PostgreSQL"
    scalars = Rewriter.scalars | functions.SCALARS | datetimes.DATETIMES
    aggregates = Rewriter.aggregates | functions.AGGREGATES
    type_names = Rewriter.type_names | casts.TYPE_NAMES
    before_cast = staticmethod(casts.before_cast)
    round_to_even = "round"
    # With this many decimals, the one rounding that shows is the cast to a float.
    exact_average = "CAST({total} AS NUMERIC(80,40)) / {count}"
    quantile = "percentile_cont({1}) WITHIN GROUP (ORDER BY {0})"
    series = "generate_series({first}, {last}, {step})"

    def _translate(self, node: exp.Expr) -> exp.Expr | str:
        if isinstance(node, exp.TryCast):
            return self._typed(node, casts.try_cast(self.operand(node.this), self.types.of(node)))
        if isinstance(node, exp.JSONExtractScalar):
            return self._typed(node, functions.extracted_text(node, self))
        if isinstance(node, exp.Explode) and isinstance(node.this, exp.Split):
            text, mark = self.operand(node.this.this), self.dialect.text(delimiter(self.operand(node.this.expression)))
            # PostgreSQL splits empty text into no parts, and DuckDB into one.
            parts = f"CASE WHEN {text} = '' THEN ARRAY[''] ELSE string_to_array({text}, {mark}) END"
            return self._typed(node, f"unnest({parts})")
        return super()._translate(node)

    def _in_byte_order(self, sql: str, kind: str) -> str:
        return f'({sql} COLLATE "C")' if kind == "VARCHAR" else sql
