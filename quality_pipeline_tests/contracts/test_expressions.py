"""SQL is parsed and written again before it runs, which must keep DuckDB's meaning in every version of sqlglot."""

import duckdb
import pytest

from quality_pipeline.contracts.expressions import parse_statements, write


@pytest.mark.parametrize(
    "expression",
    [
        "'abc' ~ 'b'",
        "'abc' !~ 'b'",
        "'abc' SIMILAR TO 'b'",
        "list_transform([1, 2], lambda x: x + 1)",
        "extract(dayofweek FROM DATE '2024-01-07')",
        "7 / 2 + 7 // 2",
    ],
)
def test_an_expression_that_is_written_again_has_the_same_value(expression):
    (tree,) = parse_statements(f"SELECT {expression}")
    assert duckdb.sql(write(tree, "duckdb")).fetchall() == duckdb.sql(f"SELECT {expression}").fetchall()
