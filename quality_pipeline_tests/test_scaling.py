"""Costs that must grow in line with the columns or the partitions. Work is counted, as seconds vary."""

import cProfile
import logging
import pstats
import re
from datetime import UTC, datetime, timedelta

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import quality_pipeline as qp
from quality_pipeline.engines.duckdb.scanner import MAX_COMPARED_CONDITIONS
from quality_pipeline.gate.content import digest
from quality_pipeline.gate.inputs import TableInput, reading
from quality_pipeline.gate.request import Request
from quality_pipeline.planning.planner import plan
from quality_pipeline.project.graph import load_project
from quality_pipeline.stores.records import State, Version
from quality_pipeline.stores.store import Change, Write
from quality_pipeline_tests.folders import Folder

START = datetime(2025, 1, 1, tzinfo=UTC)


def calls(work):
    """How many functions the work calls."""
    profile = cProfile.Profile()
    profile.runcall(work)
    return pstats.Stats(profile).total_calls


def assert_linear(cost, size):
    """Twice the step costs twice as much more, where a square would cost four times as much. The first run imports."""
    _, small, middle, large = map(cost, (size, size, 2 * size, 4 * size))
    assert large - middle < 2.2 * (middle - small)


def bounded(count):
    return qp.Contract(columns={f"c{index}": {"type": "integer", "min": 0} for index in range(count)})


def test_check_by_columns(tmp_path):
    def cost(count):
        (file := tmp_path / "t.csv").write_text(",".join(bounded(count).columns) + "\n" + ",".join(["-1"] * count))
        return calls(lambda: qp.validate(file, bounded(count)))

    assert_linear(cost, 30)


def test_duckdb_does_not_compare_every_pair_of_many_conditions(caplog):
    count = MAX_COMPARED_CONDITIONS + 1
    table = pa.table({f"c{index}": [-1, None, -(index % 2)] for index in range(count)})
    # With `where`, a rule is left to SQL rather than tried in Arrow.
    columns = {name: {"min": {"value": 0, "where": f"{name} < 9"}} for name in table.column_names}
    with caplog.at_level(logging.DEBUG, "quality_pipeline.sql"):
        result = qp.validate(table, qp.Contract(columns=columns))
    found = [[row["_row"] for row in result.check(f"c{index}_min").sample] for index in range(count)]
    assert found == [[0, 2] if index % 2 else [0] for index in range(count)]
    with duckdb.connect() as replay:
        disabled = []
        for sql in caplog.messages:
            if sql.startswith(("SET", "RESET")):
                replay.execute(sql)
            elif sql.count("CASE WHEN") >= count:
                disabled += replay.execute("SELECT current_setting('disabled_optimizers')").fetchall()
        assert ["common_subexpressions" in names for (names,) in disabled] == [True, True]
        assert replay.execute("SELECT current_setting('disabled_optimizers')").fetchall() == [("",)]


@pytest.mark.parametrize("form", ["frame", "parquet"])
def test_extremes_clear_the_columns_of_a_wide_table_that_break_no_rule(tmp_path, caplog, form):
    nan, rules = float("nan"), {"required": True, "min": 1, "above": 0, "max": 2, "below": 3}
    faulty = {"gap": [1, None], "nan": [1.0, nan], "low": [0.0, nan], "high": [nan, 3.0], "both": [0, 3]}
    data = pa.table(faulty | {f"fine{index}": [1, 2] for index in range(MAX_COMPARED_CONDITIONS // len(rules))})
    contract = qp.Contract(columns=dict.fromkeys(data.column_names, rules))
    if form == "parquet":
        pq.write_table(data, data := tmp_path / "t.parquet")
    with caplog.at_level(logging.DEBUG, "quality_pipeline.sql"):
        result = qp.validate(data, contract)
    assert {check.name for check in result.checks if check.status != "passed"} == {
        *("gap_required", "nan_required", "low_required", "high_required"),
        *("low_min", "low_above", "high_max", "high_below", "both_min", "both_above", "both_max", "both_below"),
    }
    assert not any(re.search(r'CASE WHEN \(*t\."fine', sql) for sql in caplog.messages)


@pytest.mark.slow
def test_select_star_by_columns_of_which_one_is_sensitive(folder):
    def cost(count):
        names = [f"c{index}" for index in range(count)]
        contract = "source: raw.csv\ncolumns: {c0: {sensitive: true}}"
        folder.write({"raw.csv": ",".join(names) + "\n" + ",".join(["1"] * count), "raw.yml": contract})
        folder.write({"copy.sql": "SELECT * FROM raw"}).build("raw")
        return calls(lambda: results.append(folder.build("copy", force=True)["copy"].outcome))

    results = []
    assert_linear(cost, 50)
    assert set(results) == {"published"}


def family(folder, hours):
    """Hourly parents and children, with the records of a parent whose every hour is published."""
    keys = [f"{START + timedelta(hours=hour):%Y-%m-%d-%H:00}" for hour in range(hours)]
    shared = "timezone: UTC\npartitions: {every: hour, column: seen, start: 2025-01-01}\n"
    shared += "columns:\n  seen: {type: timestamp}\n"
    folder.write(
        {
            "parent.yml": shared + "  id: {type: integer}\nsource: parent/{partition}.csv",
            "child.yml": shared + "  id: {references: parent.id}\nsource: child/{partition}.csv",
        }
    )
    states = [State(table="parent", partition=key, version=Version(content=key)) for key in keys]
    with folder.store.session() as session:
        session.commit(Change([Write("parent", session.engine.relation("(SELECT 1 AS id)"))], states))
    return load_project(folder.path), keys


@pytest.mark.parametrize("parents", ["published", "pending"])
def test_status_by_partitions_that_refer_to_all_earlier_ones(tmp_path, parents):
    folder = Folder(tmp_path)

    def cost(hours):
        project, keys = family(folder, hours)
        requests = [Request(project, project.tables["child"], key) for key in keys]
        planned = {"parent": dict.fromkeys(keys, "pending")} if parents == "pending" else {}
        return calls(lambda: actions.update(decision.action for decision in plan(requests, folder.store, planned)))

    actions = set()
    assert_linear(cost, 20)
    assert actions == {"build"}


def test_earlier_partitions_have_one_digest_in_whatever_order_they_are_asked_for(tmp_path):
    folder = Folder(tmp_path)
    project, keys = family(folder, 6)
    parent = project.tables["parent"]
    with reading(folder.store) as reader:
        for last in (0, 1, 1, 4, 3, 5, 0):
            source = TableInput.of(parent, parent.contract.partitions.window(keys[last]), cumulative=True)
            assert reader.content(source) == digest([(key, key) for key in keys[: last + 1]])
