"""Counting on the value counts of a column, or of its shapes, gives what trying every row does."""

import logging

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import quality_pipeline as qp
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.engines.duckdb.engine import reference_duckdb
from quality_pipeline.engines.duckdb.settings import Thresholds
from quality_pipeline.engines.duckdb.shapes import shaper
from quality_pipeline.engines.duckdb.value_counts import COPIES
from quality_pipeline_tests.audit.shortcuts import validate_with

CHARACTERS = "abkKA019_ -.:[]{}\\\n\té\u212a😀"
PARTS = [
    *("a", "K", "\u212a", "é", "0", " ", "]", "}", ".", r"\.", r"\\", r"\x61", r"\x{4b}", r"\141", r"\Qa.\E", r"\n"),
    *(r"\d", r"\D", r"\w", r"\W", r"\s", r"\S", r"\pL", r"\p{Lu}", r"\PN", r"\b", r"\B", "^", "$", "(?i)", "(?s)"),
    *("[a-k]", "[^a]", "[]a]", "[^]0]", r"[\]\d]", "[[:upper:]_]", "[[:^alpha:]]", "[+-[:alpha:]]", "[a-]"),
    *("a{01}", "a{,1}", "(a|b)", "(?i:k)", "(?P<a>0|1)", "(?i:[^k])"),
]
PIECES = st.tuples(st.sampled_from(PARTS), st.sampled_from(["", "", "*", "+?", "{0,2}", "|"])).map("".join)
PATTERNS = st.lists(PIECES, min_size=1, max_size=3).map("".join)
TEXTS = ["cut off", "", None, "a{01}", "a{00}", "a{,1}", *CHARACTERS, *(a + b for a in CHARACTERS for b in CHARACTERS)]
TEXTS += [a + b + c for a in "aK0 ]" for b in "bk1.:" for c in "aA9_]"]


def matches_agree(patterns):
    with reference_duckdb() as engine:
        tests = ", ".join(
            ["length(text)", DUCKDB.is_blank("text"), *(DUCKDB.matches("text", pattern) for pattern in patterns)]
        )

        def judged(texts):
            return engine.fetch(f"SELECT {tests} FROM {engine.register(pa.table({'text': texts}))}")

        try:
            expected = judged(TEXTS[1:])
        except qp.QualityPipelineError:
            reject()  # not a pattern
        if shape := shaper(*patterns):
            assert judged(shape(pa.array(TEXTS)[1:])) == expected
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
@pytest.mark.parametrize("distinct, files, by_shape", [(300_000, 1, True), (300_000, 2, True), (50, 1, False)])
def test_a_file_goes_by_shape_unless_it_has_a_dictionary(tmp_path, caplog, distinct, files, by_shape):
    codes = [f"C{row % distinct:06}" for row in range(300_000)]
    codes[-4:] = ["c000001", "C0000001", "", None]
    for index, part in enumerate(pa.table({"code": codes}).to_batches(len(codes) // files)):
        pq.write_table(pa.table(part), tmp_path / f"{index}.parquet", row_group_size=100_000)
    contract = qp.Contract(columns={"code": {"required": True, "pattern": "C?[0-9]{6}", "max_length": 7}})
    with caplog.at_level(logging.DEBUG, "quality_pipeline.sql"):
        result = validate_with(Thresholds(large_bytes=0), tmp_path, contract)
    assert [result.check(f"code_{rule}").failed_rows for rule in ("required", "pattern", "max_length")] == [2, 2, 1]
    assert [row["code"] for row in result.check("code_pattern").sample] == ["c000001", "C0000001"]
    assert any(COPIES in sql for sql in caplog.messages) == by_shape


@pytest.mark.integration
def test_a_large_frame_gives_the_verdicts_and_samples_of_its_rows(caplog):
    rows = np.arange(300_000)
    frame = pd.DataFrame(
        {
            "Code": [f"C{row:06}" if row % 70_001 else "C-1" for row in rows],
            "status": pd.Categorical(np.array(["open", "paid", "lost", "", None])[rows % 100_003 % 5]),
            "day": np.datetime64("2024-01-01T00") + np.where(rows % 99_999, rows % 9 * 24, 1),
            "count": np.array([1, 2.5, np.nan, -1, 7])[rows % 5],
        }
    )[3:]
    contract = qp.Contract(
        columns={
            "code": {"type": "string", "pattern": "C[0-9]{6}", "min_length": 4, "allowed": ["C000004"]},
            "status": {"required": True, "allowed": ["open", "paid"], "pattern": "...n"},
            "day": {"type": "date", "required": True, "max": "2024-01-08"},
            "count": {"type": "integer", "required": True, "min": 0},
        }
    )
    with caplog.at_level(logging.DEBUG, "quality_pipeline.sql"):
        counted = qp.validate(frame, contract)
    assert sum(COPIES in sql for sql in caplog.messages) == 4
    assert counted.checks == validate_with(Thresholds(large_rows=len(frame)), frame, contract).checks
    assert [counted.check(name).failed_rows for name in ("code_pattern", "day_type", "count_type")] == [4, 3, 59_999]
