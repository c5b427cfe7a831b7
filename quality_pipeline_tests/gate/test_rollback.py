"""A rollback publishes an earlier version with all that was built from it, or changes nothing."""

import pytest

import quality_pipeline as qp
from quality_pipeline.gate.inputs import reading
from quality_pipeline.project.graph import load_project
from quality_pipeline.runner.rollback import roll_back
from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.gate.test_versions import DAILY, command, deliver
from quality_pipeline_tests.stores.fixtures import fresh_url

pytestmark = pytest.mark.integration

ITEMS = """
    source: t.csv
    max_quarantined: 50%
    columns:
      id: {type: integer}
      price: {type: "decimal(8,2)", min: {value: 0, on_failure: quarantine}}
"""
GOOD, BAD = "id,price\n1,2.50\n2,-1\n", "id,price\n1,250\n3,-7\n"
BY_DAY = "timezone: UTC\npartitions: {every: day, column: day, start: 2024-01-01}"


SLOW = [pytest.param(kind, marks=pytest.mark.slow) for kind in ("parquet", "csv", "sqlite", "postgresql")]


@pytest.fixture(params=["duckdb", *SLOW, pytest.param("spark", marks=pytest.mark.spark)])
def anywhere(request, tmp_path):
    return Folder(tmp_path / "pipeline", fresh_url(request.param, request, tmp_path))


def spoilt(folder, **files):
    folder.write({"t.yml": ITEMS, "t.csv": GOOD, "total.sql": "select sum(price)::double as n from t", **files}).build()
    assert set(folder.write({"t.csv": BAD}).outcomes().values()) == {"published"}
    return folder


def back(folder, *tables, **options):
    attempts = roll_back(
        load_project(folder.path), folder.store, tables or ["t"], reason="cents", user="ops", **options
    )
    return {attempt.result.label: attempt.result.outcome for attempt in attempts}


def records(folder):
    with reading(folder.store) as reader:
        return [reader.states(name) for name in reader.session.tables()], reader.session.history()


def test_a_table_goes_back_with_its_quarantine_and_what_was_built_from_it(anywhere):
    assert back(spoilt(anywhere)) == {"t": "published", "total": "published"}
    assert (anywhere.rows("t"), anywhere.rows("total")) == ([(1, 2.5)], [(2.5,)])
    assert anywhere.rows("t_quarantine") == [("2", "-1", "price_min")]
    results = anywhere.build()
    assert [result.outcome for result in results.values()] == ["unchanged"] * 2
    assert results["t"].reason.startswith("rolled back to version 1 by ops") and results["t"].reason.endswith("cents")


def test_partitions_go_back_and_a_new_one_goes_away(anywhere):
    anywhere.write({"t.yml": DAILY, "daily.sql": "select day, sum(n) as n from t group by day", "daily.yml": BY_DAY})
    anywhere.write({"total.sql": "select sum(n) as n from daily"})
    deliver(anywhere, 1, 10)
    before = [anywhere.rows(name) for name in ("t", "daily", "total")]
    deliver(anywhere, 1, 1000)
    deliver(anywhere, 2, 2000)
    assert set(back(anywhere, to=1).values()) == {"published"}
    assert set(anywhere.outcomes().values()) == {"unchanged"}
    assert [anywhere.rows(name) for name in ("t", "daily", "total")] == before

    anywhere.write({"2024-01-02.csv": "day,n\n2024-01-02,02000\n"})
    assert set(anywhere.outcomes().values()) == {"unchanged"}
    deliver(anywhere, 2, 20)
    assert anywhere.rows("total") == [(30,)]


def test_it_stands_for_as_long_as_builds_give_the_same_rows(folder):
    back(spoilt(folder))
    folder.write({"t.csv": BAD.replace("250", "250.0"), "t.yml": ITEMS.replace("min:", "max: 100, min:")})
    assert folder.outcomes() == {"t": "unchanged", "total": "unchanged"}
    assert folder.write({"t.csv": "id,price\n1,3\n"}).outcomes() == {"t": "published", "total": "published"}
    assert folder.write({"t.csv": BAD, "t.yml": ITEMS}).outcomes()["t"] == "published"

    back(folder)
    assert folder.outcomes("t", force=True) == {"t": "published"}
    assert (folder.rows("t"), folder.build()["t"].reason) == ([(1, 250)], "nothing changed")


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({}, {"to": 9}, "t has no version 9. It has 2, 1."),
        ({}, {"to": 2}, "already has the rows of version 2"),
        ({}, {"partition": "2024-01-01"}, "t has no partitions"),
        ({}, {"reason": " "}, "The reason is empty"),
        ({"t.yml": ITEMS.replace("min:", "allowed: [250], min:")}, {}, "t failed 1 of"),
        ({"total.yml": "columns: {n: {min: 100}}"}, {}, "total failed 1 of"),
    ],
)
def test_one_that_cannot_be_made_changes_nothing(folder, files, options, message):
    before = records(spoilt(folder).write(files))
    with pytest.raises(qp.QualityPipelineError, match=message):
        qp.rollback(folder.path, "t", store=folder.url, **{"reason": "cents", **options})
    assert (records(folder), folder.rows("t")) == (before, [(1, 250)])


@pytest.mark.slow
def test_a_function_that_cannot_be_built_again_stops_it(folder):
    code = """
        import dagster as dg
        class Factor(dg.Config):
            factor: int = 1
        @qp.table
        def scaled(t, config: Factor):
            return pd.DataFrame({"n": t["price"].astype(float) * config.factor})
    """
    spoilt(folder, **{"assets.py": code}).build("scaled", config={"factor": 2})
    with pytest.raises(qp.DataQualityError, match="scaled was built with another run configuration"):
        qp.rollback(folder.path, "t", reason="cents", store=folder.url)
    assert folder.rows("t") == [(1, 250)]
    qp.rollback(
        folder.path, "t", reason="cents", store=folder.url, run_config={"ops": {"scaled": {"config": {"factor": 2}}}}
    )
    assert folder.rows("scaled") == [(5.0,)]


def test_kept_rows_that_were_changed_are_refused(folder):
    spoilt(folder)
    kept = folder.store.folder / "_quality/versions/_quality_before_2_t.parquet"
    kept.write_bytes((folder.store.folder / "t.parquet").read_bytes())
    with pytest.raises(qp.DataQualityError, match="not those that were audited"):
        qp.rollback(folder.path, "t", reason="cents", store=folder.url)


def test_a_parent_and_its_child_go_back_only_together(folder):
    folder.write({"t.yml": "source: t.csv", "child.yml": "source: child.csv\ncolumns: {id: {references: t.id}}"})
    for key in "ab":
        folder.write({"t.csv": f"id\n{key}\n", "child.csv": f"id\n{key}\n"}).build()
    assert back(folder)["t"] == "rejected"
    assert command(folder, "rollback", "t", "--with", "child", "--reason", "wrong export").exit_code == 0
    assert folder.rows("t") == folder.rows("child") == [("a",)]


@pytest.mark.slow
def test_dagster_has_a_job_for_it_and_everything_tells_of_it(folder):
    spoilt(folder, **{"total.yml": "export: total.csv"})
    defs = qp.load_pipeline(folder.path, folder.url)
    [job] = [defs.resolve_job_def(job.name) for job in defs.jobs if job.name.endswith("_rollback")]
    run = job.execute_in_process({"ops": {"rollback": {"config": {"table": "t", "reason": "<cents>", "user": "ops"}}}})
    shown = run.get_asset_materialization_events()[0].materialization.metadata
    assert shown["version"].value == 3 and shown["condition_when_built"].value.endswith(": <cents>")
    assert (folder.path / "total.csv").read_text().split() == ["n", "2.5"]

    assert "rollback to version 1, by ops: <cents>" in command(folder, "versions", "t").stdout
    assert "rolled back to version 1 by ops" in folder.cli("status").stdout
    folder.cli("report", "--output", str(page := folder.path / "report.html"))
    assert "<b>rolled back to version 1</b> by ops: &lt;cents&gt;" in page.read_text()
    assert [(r.name, r.status) for r in records(folder)[1] if r.kind == "rollback"] == [
        ("to version 1", "by ops: <cents>")
    ]
