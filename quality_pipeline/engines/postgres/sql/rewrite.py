"""The rewriter for PostgreSQL."""

from __future__ import annotations

from sqlglot import exp

from quality_pipeline.engines.postgres.dialect import POSTGRES
from quality_pipeline.engines.postgres.sql.moments import MOMENTS
from quality_pipeline.engines.postgres.sql.numbers import AGGREGATES, SCALARS
from quality_pipeline.engines.postgres.sql.operands import PostgresOperand
from quality_pipeline.engines.postgres.sql.texts import TEXTS
from quality_pipeline.engines.translation.rewrite import Rewriter


class PostgresRewriter(Rewriter):
    engine, dialect, operands = "PostgreSQL", POSTGRES, PostgresOperand
    scalars, aggregates = SCALARS | TEXTS | MOMENTS, AGGREGATES

    def _series(self, node: exp.GenerateSeries) -> str:
        start, end = self._operand(node.args["start"]), self._operand(node.args["end"])
        step = self.sql(node.args["step"]) if node.args.get("step") else "1"
        kind = "BIGINT" if start.whole else "TIMESTAMPTZ" if start.type == "TIMESTAMPTZ" else "TIMESTAMP"
        short = f"WHERE s <> {end:{kind}}" if node.args.get("is_end_exclusive") else ""
        return f"(SELECT s FROM generate_series({start:{kind}}, {end:{kind}}, {step}) AS s {short})"

    def _in_byte_order(self, sql: str, kind: str) -> str:
        return f'({sql} COLLATE "C")' if kind == "VARCHAR" else sql
