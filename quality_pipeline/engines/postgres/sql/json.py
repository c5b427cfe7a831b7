"""DuckDB's `->>` for PostgreSQL, for the texts, booleans and numbers in a JSON document."""

from __future__ import annotations

from sqlglot import exp

from quality_pipeline.engines.translation.operands import Untranslatable
from quality_pipeline.engines.translation.rewrite import Rewriter

# DuckDB writes a value anew, where PostgreSQL gives its text. They agree on these, once trailing zeros are gone.
_AS_TEXT = r"""CASE
WHEN json_typeof(v) IN ('string', 'boolean', 'null') OR v #>> '{}' ~ '^(0|-?[1-9][0-9]{0,17})$' THEN v #>> '{}'
WHEN v #>> '{}' ~ '^-?(?!0[.]0{5})(?=.{3,16}$)[0-9]+[.][0-9]+$' THEN regexp_replace(v #>> '{}', '(?<=[0-9])0+$', '')
ELSE CAST(CAST('->> cannot give DuckDB''s text for this ' || json_typeof(v) AS INTEGER) AS TEXT) END"""


def extracted_text(node: exp.JSONExtractScalar, rewriter: Rewriter) -> str:
    """`document -> ... ->> path`, with constant paths. An object, an array or a very long number is an error."""
    found = f"(SELECT {_extracted(node, rewriter)} AS v OFFSET 0)"  # OFFSET makes it be evaluated once
    return f"(SELECT {_AS_TEXT} FROM {found} AS _quality_json WHERE v IS NOT NULL)"


def _extracted(node: exp.Expr, rewriter: Rewriter) -> str:
    if not isinstance(node, exp.JSONExtract | exp.JSONExtractScalar) or not isinstance(node.expression, exp.JSONPath):
        raise Untranslatable
    inner = node.this.unnest()
    if isinstance(inner, exp.JSONExtract):
        value = _extracted(inner, rewriter)
    else:
        value = f"CAST({rewriter.operand(inner):VARCHAR} AS JSON)"
    for step in node.expression.expressions[1:]:
        if isinstance(step, exp.JSONPathKey) and isinstance(step.this, str) and not step.this.startswith("/"):
            # Of a key that repeats DuckDB takes the first value, and PostgreSQL's `->` the last.
            key = rewriter.dialect.text(step.this)
            members = "json_each(CASE json_typeof(j) WHEN 'object' THEN j END)"
            rows = f"(SELECT {value} AS j OFFSET 0) AS _quality_json, {members}"
            value = f"(SELECT value FROM {rows} WHERE key = {key} LIMIT 1)"
        elif isinstance(step, exp.JSONPathSubscript) and isinstance(step.this, int):
            value = f"({value} -> {step.this})"
        else:
            raise Untranslatable
    return value
