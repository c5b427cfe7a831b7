"""Values that text files and typed containers hold differently still get one verdict."""

import json
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import quality_pipeline as qp


def containers(folder, table, texts=None):
    """The table in each container. Text files get `texts` for it, and there is no CSV of nested values."""
    texts = texts or table
    pq.write_table(table, folder / "t.parquet")
    (folder / "t.json").write_text(json.dumps(texts.to_pylist()))
    (folder / "t.jsonl").write_text("\n".join(map(json.dumps, texts.to_pylist())))
    if not any(map(pa.types.is_nested, texts.schema.types)):
        pyarrow.csv.write_csv(texts, folder / "t.csv")
    return [table, pl.from_arrow(table), table.to_pandas(), *sorted(folder.iterdir())]


def flagged(data, **keys):
    result = qp.validate(data, qp.Contract(extra_columns="keep", **keys), now=datetime(2024, 4, 2, tzinfo=UTC))
    return {check.name: check.failed_rows for check in result.checks if check.status != "passed"}


def test_text_of_only_spaces_is_missing(tmp_path):
    spaces = "".join(filter(str.isspace, map(chr, range(0x3001))))
    table = pa.table({"id": [1, 2, 3, 4], "x": ["  ", spaces, "\u200b", "é"]})
    for data in containers(tmp_path, table):
        assert flagged(data, columns={"x": {"required": True, "unique": True, "max_length": 1}}) == {"x_required": 2}


def test_lists_and_structs_are_themselves_in_sql_and_json_text_as_a_string(tmp_path):
    table = pa.table({"tags": [[], ["a"]], "box": [{"n": 1}, {"n": 20}]})
    checks = [{"name": "tagged", "expect": "len(tags) > 0"}, {"name": "small", "expect": "box.n < 3"}]
    as_text = {"tags": {"type": "string", "allowed": ['["a"]']}, "box": {"type": "string", "max_length": 7}}
    for data in containers(tmp_path, table):
        assert flagged(data, checks=checks) == {"tagged": 1, "small": 1}
        assert flagged(data, columns=as_text) == {"tags_allowed": 1, "box_max_length": 1}


@pytest.mark.parametrize(("kind", "zone"), [("timestamp", None), ("timestamptz", "UTC")])
def test_nanoseconds_fail_the_type_unless_a_format_drops_them(tmp_path, kind, zone):
    table = pa.table({"at": pa.array([0, 1000, 1999, -1], pa.timestamp("ns", zone))})
    cut = "%Y-%m-%d %H:%M:%S.%n" + "%z" * bool(zone)
    kept = ["1970-01-01 00:00:00.000001", "1969-12-31 23:59:59.999999"]
    for data in containers(tmp_path, table, table.cast(pa.schema({"at": pa.string()}))):
        assert flagged(data, columns={"at": {"type": kind}}) == {"at_type": 2}
        columns = {"at": {"type": kind, "format": cut, "allowed": kept}}
        assert flagged(data, columns=columns, timezone="UTC") == {"at_allowed": 1}


@pytest.mark.parametrize(
    ("unit", "texts", "numbers"),
    [
        ("$", ["$1,200.50", "-$5.00", "($5.01)", "$(5.02)", "$ -6", "7 $", "8"], [1200.5, -5, -5.01, -5.02, -6, 7, 8]),
        ("%", ["12%", "-0.5 %", "(3%)"], [12, -0.5, -3]),
        ("R$", ["R$ 4", "$4", "R$4R$", "R$", "(-R$4)", "4R$4"], [4]),
    ],
)
def test_a_unit_may_stand_on_either_side(tmp_path, unit, texts, numbers):
    columns = {"x": {"type": "decimal(8,2)", "unit": unit, "allowed": numbers, "unique": True}}
    for data in containers(tmp_path, pa.table({"x": texts})):
        misfits = len(texts) - len(numbers)
        assert flagged(data, columns=columns, read={"thousands": ","}) == ({"x_type": misfits} if misfits else {})


def test_a_number_that_a_spreadsheet_cut_short_is_no_integer(tmp_path):
    (path := tmp_path / "t.csv").write_text("x\n4.00638E+12\n4E+11\n4.006381333931E+12\n1.5E+03\n1e+15\n")
    check = qp.validate(path, qp.Contract(columns={"x": {"type": "integer"}})).check("x_type")
    assert (check.failed_rows, "spreadsheet" in check.message) == (2, True)
    assert flagged(path, columns={"x": {"type": "float"}}) == {}


@pytest.mark.parametrize(
    ("amounts", "bound", "holds"),
    [
        ([12345678900.11, 1.12], {"min": "12345678901.23", "max": "12345678901.23"}, True),
        ([12345678900.12, 1.12], {"max": "12345678901.23"}, False),
        ([0.1, 0.2], {"max": "0.3"}, True),
        ([0.1, 0.2], {"above": "0.3"}, False),
        ([1 / 3], {"min": "0.3333333333333333"}, True),
        ([1e15, 1.0], {"max": "1e15"}, False),
    ],
)
def test_a_float_metric_meets_its_bound_but_for_noise(amounts, bound, holds):
    assert bool(flagged(pa.table({"x": amounts}), checks=[{"metric": "sum(x)", **bound}])) != holds


@pytest.mark.parametrize(("day", "fresh"), [(datetime(9999, 12, 31), False), (datetime(2024, 4, 2, 9), True)])
def test_a_far_future_value_does_not_make_a_table_fresh(day, fresh):
    table, checks = pa.table({"at": [datetime(2020, 1, 1), day]}), [{"fresh": {"column": "at", "within": "1h"}}]
    assert bool(flagged(table, timezone="UTC", checks=checks)) != fresh


@pytest.mark.parametrize("dtype", [object, None], ids=["as in pandas 2", "inferred"])
def test_text_from_numpy_is_text_like_any_other(dtype):
    frame = pd.DataFrame({"n": [np.str_("1"), "2", None]}, dtype=dtype)
    assert qp.validate(frame, qp.Contract(columns={"n": {"type": "string", "allowed": ["1", "2"]}})).ok
    assert qp.validate(frame, qp.Contract(columns={"n": {"type": "integer"}})).check("schema").status == "failed"
