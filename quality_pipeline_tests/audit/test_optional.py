"""A column with `optional: true` may be absent, and is then missing in those rows."""

from datetime import date

import pandas as pd
import pytest

import quality_pipeline as qp
from quality_pipeline_tests.audit.shortcuts import TINY, validate_with
from quality_pipeline_tests.folders import Folder

COLUMNS = {
    "id": {"type": "integer"},
    "channel": {"type": "string", "optional": True, "pattern": "web", "unique": True},
    "points": {"type": "integer", "optional": True, "required": True},
    "note": {"optional": True, "max_length": 3},
}
OLD = pd.DataFrame({"id": [1, 2]})
NEW = pd.DataFrame({"id": [3], "Channel": ["post"], "points": [7]})


def write(frame, path):
    if path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        {".csv": frame.to_csv, ".parquet": frame.to_parquet, ".xlsx": frame.to_excel}[path.suffix](path, index=False)
    return path


def failures(data, columns=COLUMNS):
    return {check.name: check.failed_rows for check in qp.validate(data, qp.Contract(columns=columns)).failures}


def test_a_frame_may_lack_it():
    assert failures(OLD) == {"points_required": 2}
    contract = qp.Contract(columns=COLUMNS)
    assert validate_with(TINY, OLD, contract).checks == qp.validate(OLD, contract).checks


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".jsonl", ".xlsx"])
def test_any_file_of_a_glob_may_lack_it(tmp_path, suffix):
    assert failures(write(OLD, tmp_path / f"a{suffix}")) == {"points_required": 2}
    write(NEW, tmp_path / f"b{suffix}")
    write(OLD, tmp_path / f"c{suffix}")
    assert failures(tmp_path / f"*{suffix}") == {"points_required": 4, "channel_pattern": 1}


def test_the_absence_of_another_column_names_the_setting(tmp_path):
    contract = qp.Contract(columns={"id": {}, "points": {}})
    assert "points is absent. If it may be, set `optional: true`." in qp.validate(OLD, contract).check("schema").message
    with pytest.raises(qp.QualityPipelineError, match="a.csv has no column `Channel`.*optional: true"):
        qp.validate([write(OLD, tmp_path / "a.csv"), write(NEW, tmp_path / "b.csv")], contract)


@pytest.mark.integration
def test_earlier_partitions_get_it_with_its_declared_type(tmp_path, store_url):
    contract = """
        source: in/{partition}.csv
        timezone: UTC
        partitions: {every: day, column: day, start: 2024-01-01}
        columns:
          day: {type: date}
    """
    folder = Folder(tmp_path / "shop", store_url).write({"t.yml": contract, "in/2024-01-01.csv": "day\n2024-01-01\n"})
    folder.build()
    folder.write({"in/2024-01-02.csv": "points,day\n7,2024-01-02\n"})
    folder.edit("t.yml", "columns:", "columns:\n  points: {type: integer, optional: true, min: 0}")
    assert all(result.ok for result in folder.build().values())
    assert folder.store.table("t").columns == {"day": "date", "points": "integer"}
    assert [(pd.Timestamp(day).date(), points) for day, points in folder.rows("t")] == [
        (date(2024, 1, 1), None),
        (date(2024, 1, 2), 7),
    ]
    folder.edit("t.yml", "optional: true, ", "")
    assert folder.outcomes()["t[2024-01-01]"] == "rejected"


def test_it_is_read_back_from_odcs(tmp_path):
    (path := tmp_path / "t.odcs.yaml").write_text(qp.Contract(columns=COLUMNS).to_odcs("t").text)
    assert [column.optional for column in qp.Contract.load(path).columns.values()] == [False, True, True, True]
