"""Counting by shape gives what trying every text does."""

import logging

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quality_pipeline as qp
from quality_pipeline.audit.shapes import COPIES, shapes_of
from quality_pipeline.sources import parquet
from quality_pipeline.stores.dialect import DUCKDB
from quality_pipeline.stores.duckdb_engine import DuckDB
from quality_pipeline_tests.audit.shortcuts import as_if_large

CHARACTERS = "abkKA019_ -.:[]{}\\\n\té\u212a😀"
PARTS = [
    *("a", "K", "\u212a", "é", "0", " ", "]", "}", ".", r"\.", r"\\", r"\x61", r"\x{4b}", r"\141", r"\Qa.\E", r"\n"),
    *(r"\d", r"\D", r"\w", r"\W", r"\s", r"\S", r"\pL", r"\p{Lu}", r"\PN", r"\b", r"\B", "^", "$", "(?i)", "(?s)"),
    *("[a-k]", "[^a]", "[]a]", "[^]0]", r"[\]\d]", "[[:upper:]_]", "[[:^alpha:]]", "[+-[:alpha:]]", "[a-]"),
    *("a{01}", "a{,1}", "(a|b)", "(?i:k)", "(?P<a>0|1)", "(?i:[^k])"),
]
PIECES = st.tuples(st.sampled_from(PARTS), st.sampled_from(["", "", "*", "+?", "{0,2}", "|"])).map("".join)
PATTERNS = st.lists(PIECES, min_size=1, max_size=3).map("".join)
TEXTS = ["", None, "a{01}", "a{00}", "a{,1}", *CHARACTERS, *(a + b for a in CHARACTERS for b in CHARACTERS)]
TEXTS += [a + b + c for a in "aK0 ]" for b in "bk1.:" for c in "aA9_]"]


def matches_agree(patterns):
    with as_if_large(), DuckDB() as engine:
        rows = engine.relation(engine.register(pa.table({"text": TEXTS})))
        tests = ", ".join(["length(text)", *(DUCKDB.matches("text", pattern) for pattern in patterns)])
        try:
            expected = engine.fetch(f"SELECT {tests}, count(*) FROM {rows.sql} GROUP BY ALL ORDER BY ALL")
        except qp.QualityPipelineError:  # not a pattern
            return
        if shapes := shapes_of(engine, rows, "text", patterns, columnar=False):
            assert (
                engine.fetch(f"SELECT {tests}, sum({COPIES}) FROM {shapes.sql} GROUP BY ALL ORDER BY ALL") == expected
            )
        else:
            assert "-[:" in "".join(patterns)


@pytest.mark.integration
@settings(max_examples=25)
@given(st.lists(PATTERNS, min_size=1, max_size=2))
def test_shapes_match_as_their_texts_do(patterns):
    matches_agree(patterns)


@pytest.mark.integration
@pytest.mark.slow
@settings(max_examples=600)
@given(st.lists(PATTERNS, min_size=1, max_size=2))
def test_shapes_match_as_their_texts_do_for_many_patterns(patterns):
    matches_agree(patterns)


@pytest.mark.integration
@pytest.mark.parametrize("distinct, by_shape", [(300_000, True), (50, False)])
def test_a_file_goes_by_shape_unless_it_has_a_dictionary(tmp_path, caplog, monkeypatch, distinct, by_shape):
    monkeypatch.setattr(parquet, "SMALL_BYTES", 0)
    codes = [f"C{row % distinct:06}" for row in range(300_000)]
    codes[-4:] = ["c000001", "C0000001", "", None]
    pq.write_table(pa.table({"code": codes}), path := tmp_path / "t.parquet")
    contract = qp.Contract(columns={"code": {"required": True, "pattern": "C?[0-9]{6}", "max_length": 7}})
    with caplog.at_level(logging.DEBUG, "quality_pipeline.sql"):
        result = qp.validate(path, contract)
    assert [result.check(f"code_{rule}").failed_rows for rule in ("required", "pattern", "max_length")] == [2, 2, 1]
    assert [row["code"] for row in result.check("code_pattern").sample] == ["c000001", "C0000001"]
    assert any(COPIES in sql for sql in caplog.messages) == by_shape
