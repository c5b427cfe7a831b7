"""One table and one contract give the oracle's verdicts, in whatever form the table comes."""

import tempfile
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quality_pipeline as qp
from quality_pipeline_tests.audit.cases import NOW, PARENT, cases
from quality_pipeline_tests.audit.oracle import expected, verdicts
from quality_pipeline_tests.audit.shortcuts import NO_BIT_SETS, TINY, validate_with


def parquet(table, path, **options):
    pq.write_table(table, path, **options)
    return path


FORMS = {
    "Arrow": lambda case, _: case.arrow(),
    "pandas": lambda case, _: case.arrow().to_pandas(),
    "Polars": lambda case, _: pl.from_arrow(case.arrow()),
    "Parquet": lambda case, folder: parquet(case.arrow(), folder / "data.parquet", row_group_size=3),
    "Parquet without statistics": lambda case, folder: parquet(
        case.arrow(), folder / "bare.parquet", write_statistics=False, use_dictionary=False
    ),
    "Parquet in parts": lambda case, folder: [
        parquet(case.arrow()[:3], folder / "part-0.parquet"),
        parquet(case.arrow()[3:], folder / "part-1.parquet"),
    ],
    "CSV": lambda case, folder: case.write_csv(folder / "data.csv"),
    "JSON Lines": lambda case, folder: case.write_json_lines(folder / "data.jsonl"),
}


def agrees_with_the_oracle(case, forms):
    contract, answer = qp.Contract(**case.contract), expected(case, PARENT, NOW)
    with tempfile.TemporaryDirectory() as folder:
        for form in forms:
            data = FORMS[form](case, Path(folder))
            result = qp.validate(data, contract, references={"parent": PARENT}, now=NOW)
            errors = [check.message for check in result.checks if check.status == "error"]
            assert verdicts(result) == answer, (form, errors)
            thresholds = NO_BIT_SETS if form in ("Arrow", "JSON Lines") else TINY
            quick = validate_with(thresholds, data, contract, references={"parent": PARENT}, now=NOW)
            assert (quick.checks, quick.quarantined) == (result.checks, result.quarantined), form


@pytest.mark.integration
@settings(max_examples=50)
@given(cases(), st.sampled_from(list(FORMS)))
def test_any_form_agrees_with_the_oracle(case, form):
    agrees_with_the_oracle(case, [form])


@pytest.mark.integration
@pytest.mark.slow
@settings(max_examples=150)
@given(cases())
def test_every_form_agrees_with_the_oracle_on_many_tables(case):
    agrees_with_the_oracle(case, FORMS)
