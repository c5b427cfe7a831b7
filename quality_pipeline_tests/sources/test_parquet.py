import os
from datetime import date, datetime
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import quality_pipeline as qp
from quality_pipeline.engines.duckdb.settings import Thresholds
from quality_pipeline.errors import SourceError
from quality_pipeline_tests.folders import Folder


def write(path, **columns):
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.table(columns), path)


def test_a_path_is_neither_a_glob_nor_a_source_of_columns(read, tmp_path):
    write(tmp_path / "id=9" / "t[1].parquet", id=[1])
    write(tmp_path / "id=9" / "t1.parquet", id=[2])
    assert read("id=9/t[1].parquet") == [{"id": 1, "_qp_row": 0}]


def test_files_may_differ_in_what_loses_nothing(read, tmp_path):
    write(tmp_path / "a.parquet", id=pa.array([1], pa.int8()), price=[Decimal("10.5")], name=[None])
    write(tmp_path / "b.parquet", name=["x"], price=[Decimal("0.125")], ID=[2**40])
    assert [tuple(row.values()) for row in read("*.parquet")] == [
        (1, Decimal("10.5"), None, "a.parquet", 0),
        (2**40, Decimal("0.125"), "x", "b.parquet", 0),
    ]


@pytest.mark.parametrize(
    ("second", "says"),
    [({"id": ["2"]}, r"`id` is integer in .*a\.parquet, but string in .*b\.parquet"), ({"x": [1]}, "no column `id`")],
)
def test_files_that_disagree_are_not_coerced(read, tmp_path, second, says):
    write(tmp_path / "a.parquet", id=[1])
    write(tmp_path / "b.parquet", **second)
    with pytest.raises(SourceError, match=says):
        read("*.parquet")


def test_columns_may_have_the_names_of_the_readers_own(read, tmp_path):
    for name in "ab":
        write(tmp_path / f"{name}.parquet", file_row_number=[7], filename=["x"])
    assert [tuple(row.values()) for row in read("*.parquet")] == [(7, "x", "a.parquet", 0), (7, "x", "b.parquet", 0)]


def test_names_that_differ_only_in_case_are_refused_unless_nested(read, tmp_path):
    write(tmp_path / "nested.parquet", box=[{"id": 1, "tags": ["a"]}], id=[1])
    write(tmp_path / "twice.parquet", box=[{"a": 1}], id=[1], ID=[2])
    assert read("nested.parquet")[0]["id"] == 1
    with pytest.raises(SourceError, match="more than one column"):
        read("twice.parquet")


def test_a_file_that_is_cut_short(read_text):
    with pytest.raises(SourceError, match="cut short, or not Parquet"):
        read_text(b"PAR1 and no more", name="t.parquet")


def test_nan_is_seen_although_the_statistics_leave_it_out(tmp_path):
    write(tmp_path / "t.parquet", x=[1.0, float("nan")])
    contract = qp.Contract(columns={"x": {"required": True, "above": 2}})
    for data in (tmp_path / "t.parquet", qp.open_store(f"parquet:///{tmp_path}")):
        result = qp.validate(data, contract, name="t")
        assert {check.name: check.failed_rows for check in result.failures} == {"x_required": 1, "x_above": 1}


@pytest.mark.integration
def test_a_replaced_file_is_not_judged_by_the_statistics_of_the_old_one(tmp_path):
    """Copying tools keep a file's time, and a client in the same process keeps DuckDB's caches alive."""
    padding = [np.random.default_rng(0).bytes(Thresholds().large_bytes + 1), b"", b""]
    folder, outcomes = Folder(tmp_path).write({"t.yml": "source: t.parquet\ncolumns: {id: {max: 5}}"}), []
    with duckdb.connect(folder.store.path):
        for values in ([1, 2, 3], [7, 8, 9]):
            write(tmp_path / "t.parquet", id=values, padding=padding)
            os.utime(tmp_path / "t.parquet", (1e9, 1e9))
            outcomes.append(folder.outcomes()["t"])
    assert outcomes == ["published", "rejected"]


@pytest.mark.parametrize(
    ("first", "second", "both"),
    [
        ([3], [4.5, None], [3.0, 4.5, None]),
        ([3], [Decimal("0.25")], [Decimal(3), Decimal("0.25")]),
        ([float("nan")], ["x"], [None, "x"]),
        ([date(2024, 1, 2)], [datetime(2024, 1, 2, 3)], [datetime(2024, 1, 2), datetime(2024, 1, 2, 3)]),
        ([{"a": 1}], [{"b": "x", "a": 2}], [{"a": 1, "b": None}, {"a": 2, "b": "x"}]),
        ([[]], [["x"]], [[], ["x"]]),
        ([{"tags": []}], [{"tags": [{"a": 1}]}], [{"tags": []}, {"tags": [{"a": 1}]}]),
    ],
)
def test_a_column_may_drift_where_nothing_is_lost(read, tmp_path, first, second, both):
    write(tmp_path / "a.parquet", x=first)
    write(tmp_path / "b.parquet", x=second)
    assert [row["x"] for row in read("*.parquet")] == both


@pytest.mark.parametrize(("first", "second"), [([2**53 + 1], [0.5]), ([{"a": 1}], [{"a": "x"}])])
def test_a_drift_that_would_change_a_value_is_refused(read, tmp_path, first, second):
    write(tmp_path / "a.parquet", x=first)
    write(tmp_path / "b.parquet", x=second)
    with pytest.raises(SourceError, match="no one type holds"):
        read("*.parquet")


def test_a_decimal_of_over_38_digits_keeps_them_all(read, tmp_path):
    texts = ["12345678901234567890.123456789012345678901", "100", "0"]
    write(tmp_path / "t.parquet", x=pa.array(map(Decimal, texts), pa.decimal256(76, 38)), id=[1, 2, 3])
    assert [(row["x"], row["id"], row["_qp_row"]) for row in read("t.parquet")] == [
        (text, at + 1, at) for at, text in enumerate(texts)
    ]
    contract = qp.Contract(columns={"id": {}, "x": {"type": "decimal(38,9)", "min": 1}})
    for data in (tmp_path / "t.parquet", pq.read_table(tmp_path / "t.parquet")):
        assert {c.name: c.failed_rows for c in qp.validate(data, contract).failures} == {"x_type": 1, "x_min": 1}
