"""The rewriter for PostgreSQL."""

from __future__ import annotations

from quality_pipeline.engines.postgres.sql import casts, datetimes, functions
from quality_pipeline.engines.translation.rewrite import Rewriter


class PostgresRewriter(Rewriter):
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

    def _in_byte_order(self, sql: str, kind: str) -> str:
        return f'({sql} COLLATE "C")' if kind == "VARCHAR" else sql
