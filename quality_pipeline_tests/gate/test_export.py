"""`export:` writes a published table to a file."""

import csv
from datetime import date
from decimal import Decimal

import dagster as dg
import pyarrow.parquet as pq
import pytest

import quality_pipeline as qp
from quality_pipeline.gate.request import Flags
from quality_pipeline.project.graph import load_project
from quality_pipeline.runner import export, export_targets
from quality_pipeline_tests.folders import Folder

ROWS = 'id,Price,day,note\n9007199254740993,1.50,2024-01-02,"é, ""b""\nc"\n2,0.10,2024-01-03,\n'
SHOP = {
    "in/items.csv": ROWS,
    "items.yml": """
        source: in/*.csv
        export: out/items.csv
        columns: {id: {type: integer, min: 0}, Price: {type: "decimal(6,2)"}, day: {type: date}, note: {}}
    """,
}
DAYS = {
    "in/2024-01-01.csv": "day,n\n2024-01-01,1\n",
    "in/2024-01-02.csv": "day,n\n2024-01-02,2\n",
    "raw.yml": """
        source: in/{partition}.csv
        timezone: UTC
        partitions: {every: day, column: day, start: 2024-01-01, end: 2024-01-02}
        columns: {day: {type: date}, n: {type: integer, min: 0}}
    """,
    "days.sql": "SELECT * FROM raw",
    "days.yml": """
        export: out/days.csv
        timezone: UTC
        partitions: {every: day, column: day, start: 2024-01-01, end: 2024-01-02}
    """,
}


def exported(folder, **flags):
    folder.build()
    project = load_project(folder.path)
    exports = [each for table in project.tables.values() for each in export.exports_of(table)]
    return [export.run_export(project, each, folder.store, Flags(**flags)) for each in exports]


@pytest.fixture
def shop(tmp_path):
    return Folder(tmp_path, f"csv:///{tmp_path / 'store'}").write(SHOP)


@pytest.mark.integration
def test_every_store_exports_the_same_values(tmp_path, store_url):
    folder = Folder(tmp_path / "shop", store_url).write(SHOP)
    folder.edit("items.yml", "out/items.csv", "[out/items.csv, ../far/items.PARQUET]")
    assert [(r.table, r.outcome, r.rows) for r in exported(folder)] == [
        ("export/items_csv", "published", 2),
        ("export/items_parquet", "published", 2),
    ]
    assert sorted((folder.path / "out/items.csv").read_text("utf-8").split("\n")) == sorted(ROWS.split("\n"))
    assert pq.read_table(tmp_path / "far/items.PARQUET").sort_by("id").to_pylist() == [
        {"id": 2, "Price": Decimal("0.10"), "day": date(2024, 1, 3), "note": None},
        {"id": 9007199254740993, "Price": Decimal("1.50"), "day": date(2024, 1, 2), "note": 'é, "b"\nc'},
    ]
    assert [result.outcome for result in exported(folder)] == ["unchanged", "unchanged"]
    assert folder.store.tables() == ["items"]


@pytest.mark.integration
def test_the_file_follows_the_table_but_not_a_rejection(shop):
    file = shop.path / "out/items.csv"
    exported(shop)
    file.unlink()
    assert exported(shop)[0].outcome == "published"
    file.chmod(0o600)
    shop.edit("in/items.csv", "0.10", "0.20")
    assert exported(shop)[0].outcome == "published"
    shop.edit("in/items.csv", "2,0.20", "-2,0.30")
    (result,) = exported(shop, force=True)
    assert (result.outcome, result.reason) == ("blocked", "items was rejected")
    assert file.read_text("utf-8") == ROWS.replace("0.10", "0.20")
    assert (file.stat().st_mode & 0o777, list(file.parent.iterdir())) == (0o600, [file])


@pytest.mark.integration
def test_a_file_of_someone_else_needs_adopting(shop):
    file = shop.write({"out/items.csv": "mine"}).path / "out/items.csv"
    assert "--adopt" in exported(shop)[0].error
    assert file.read_text() == "mine"
    assert exported(shop, adopt=True)[0].outcome == "published"
    file.write_text("edited")
    assert exported(shop)[0].outcome == "crashed"
    assert file.read_text() == "edited"


@pytest.mark.integration
@pytest.mark.parametrize(
    ("path", "error"),
    [
        ("out/../in/new.csv", "matches the source"),
        ("store/items.csv", "where the store keeps"),
        ("${NOWHERE}/a.csv", "NOWHERE"),
    ],
)
def test_sources_and_the_store_are_never_written(shop, path, error):
    shop.edit("items.yml", "out/items.csv", path)
    assert error in exported(shop, adopt=True)[0].error
    assert [file.name for file in (shop.path / "in").iterdir()] == ["items.csv"]


@pytest.mark.integration
@pytest.mark.parametrize("renamed", [False, True])
def test_an_export_that_is_cut_short_is_made_good(shop, monkeypatch, renamed):
    def die(staged, target):
        if renamed:
            staged.replace(target)
        raise KeyboardInterrupt

    exported(shop)
    shop.edit("in/items.csv", "0.10", "0.20")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(export_targets, "put_in_place", die)
        exported(shop)
    shop.write({"out/.items.csv.partial/1.partial": "left by a killed run"}).edit("in/items.csv", "0.20", "0.30")
    assert exported(shop)[0].outcome == "published"
    assert [file.read_text("utf-8") for file in (shop.path / "out").iterdir()] == [ROWS.replace("0.10", "0.30")]


@pytest.mark.parametrize("path", ["a.xlsx", "{partition}.csv"])
def test_a_wrong_path_is_refused_at_load(path):
    with pytest.raises(qp.ContractError, match="export"):
        qp.Contract(export=path)


@pytest.mark.integration
def test_a_build_exports_partitions_whole_and_none_while_one_is_blocked(tmp_path):
    folder, whole = Folder(tmp_path).write(DAYS), "day,n\n2024-01-01,1\n2024-01-02,2\n"
    code, results = folder.json("build")
    assert (code, results[-1]["table"], results[-1]["rows"]) == (0, "export/days_csv", 2)
    assert (tmp_path / "out/days.csv").read_text() == whole
    folder.write({"in/2024-01-01.csv": "day,n\n2024-01-01,-1\n", "in/2024-01-02.csv": "day,n\n2024-01-02,3\n"})
    code, results = folder.json("build")
    assert (code, results[-1]["outcome"], results[-1]["reason"]) == (1, "blocked", "days[2024-01-01] is blocked")
    assert (tmp_path / "out/days.csv").read_text() == whole


@pytest.mark.integration
def test_a_job_exports_after_its_table(tmp_path):
    defs = qp.load_pipeline(Folder(tmp_path).write(DAYS).path)
    job = defs.jobs[0]
    assert dg.AssetKey(["export", "days_csv"]) in defs.resolve_asset_graph().get(dg.AssetKey("days")).child_keys
    assert defs.resolve_job_def(job.name).execute_in_process(partition_key="2024-01-01").success
    assert (tmp_path / "out/days.csv").read_text() == "day,n\n2024-01-01,1\n"


def test_csv_guards_formulas_unless_it_is_verbatim(shop):
    typed = "=h,'=h,n\n=1+1,@a,-5\n-5,+1+A1,2\n\uff1d1,a=b,\n"
    shop.write({"in/items.csv": typed, "items.yml": "source: in/*.csv\nexport: out.csv\ncolumns: {n: {type: integer}}"})
    exported(shop)
    guarded = list(csv.reader((shop.path / "out.csv").read_text("utf-8").splitlines()))
    assert guarded == [["''=h", "'=h", "n"], ["'=1+1", "'@a", "-5"], ["-5", "'+1+A1", "2"], ["'\uff1d1", "a=b", ""]]
    shop.edit("items.yml", "out.csv", "{path: out.csv, verbatim: true}")
    assert [result.outcome for _ in range(2) for result in exported(shop)] == ["published", "unchanged"]
    assert list(csv.reader((shop.path / "out.csv").read_text("utf-8").splitlines())) == list(csv.reader(typed.split()))
