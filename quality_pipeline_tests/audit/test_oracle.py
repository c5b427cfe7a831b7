"""One table and one contract give the oracle's verdicts, in whatever form the table comes."""

import tempfile
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings

import quality_pipeline as qp
from quality_pipeline_tests.audit.cases import NOW, PARENT, cases
from quality_pipeline_tests.audit.oracle import expected, verdicts
from quality_pipeline_tests.audit.shortcuts import as_if_large


def forms(case, folder):
    table = case.arrow()
    pq.write_table(table, folder / "data.parquet", row_group_size=3)
    pq.write_table(table, folder / "bare.parquet", write_statistics=False, use_dictionary=False)
    for index, part in enumerate((table[:3], table[3:])):
        pq.write_table(part, folder / f"part-{index}.parquet")
    return {
        "Arrow": table,
        "pandas": table.to_pandas(),
        "Polars": pl.from_arrow(table),
        "Parquet": folder / "data.parquet",
        "Parquet without statistics": folder / "bare.parquet",
        "Parquet in parts": folder / "part-*.parquet",
        "CSV": case.write_csv(folder / "data.csv"),
        "JSON Lines": case.write_json_lines(folder / "data.jsonl"),
    }


def agrees_with_the_oracle(case):
    contract, answer = qp.Contract(**case.contract), expected(case, PARENT, NOW)
    with tempfile.TemporaryDirectory() as folder:
        for form, data in forms(case, Path(folder)).items():
            result = qp.validate(data, contract, references={"parent": PARENT}, now=NOW)
            errors = [check.message for check in result.checks if check.status == "error"]
            assert verdicts(result) == answer, (form, errors)
            with as_if_large(bits=form not in ("Arrow", "JSON Lines")):
                quick = qp.validate(data, contract, references={"parent": PARENT}, now=NOW)
            assert (quick.checks, quick.quarantined) == (result.checks, result.quarantined), form


@pytest.mark.integration
@settings(max_examples=8)
@given(cases())
def test_every_form_agrees_with_the_oracle(case):
    agrees_with_the_oracle(case)


@pytest.mark.integration
@pytest.mark.slow
@settings(max_examples=150)
@given(cases())
def test_every_form_agrees_with_the_oracle_on_many_tables(case):
    agrees_with_the_oracle(case)
