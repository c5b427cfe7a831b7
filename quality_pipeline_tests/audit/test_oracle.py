"""One table and one contract give the oracle's verdicts, in whatever form the table comes."""

import json
import tempfile
from pathlib import Path

import polars as pl
import pyarrow as pa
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


def in_nanoseconds(table):
    kinds = [pa.timestamp("ns", kind.tz) if pa.types.is_timestamp(kind) else kind for kind in table.schema.types]
    return table.cast(pa.schema(zip(table.column_names, kinds, strict=True)))


def as_pandas_writes(case, folder):
    """A file a day. A part's integers become floats if one is missing, and so does a column that has no value."""
    (folder / "job").mkdir()
    for index, part in enumerate((case.arrow()[:1], case.arrow()[1:])):
        frame = part.to_pandas()
        gaps = {name: float("nan") for name in frame if len(frame) and frame[name].isna().all()}
        frame.assign(**gaps).to_parquet(folder / "job" / f"part-{index}.parquet")
    return folder / "job"


def as_json_array(case, path):
    path.write_text(json.dumps(case.rows, default=str, indent=1))
    return path


FORMS = {
    "Arrow in nanoseconds": lambda case, _: in_nanoseconds(case.arrow()),
    "Parquet in nanoseconds": lambda case, folder: parquet(in_nanoseconds(case.arrow()), folder / "nano.parquet"),
    "Parquet that drifts": as_pandas_writes,
    "JSON array": lambda case, folder: as_json_array(case, folder / "data.json"),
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
