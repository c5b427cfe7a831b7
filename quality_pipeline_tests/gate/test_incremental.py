"""What is built again, what is only audited again, and what is left alone."""

import json
import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from quality_pipeline.stores.records import State
from quality_pipeline.stores.store import Change

pytestmark = pytest.mark.integration

FILES = {
    "raw.csv": "id,n\n1,5\n2,7\n3,-1\n",
    "raw.yml": """
        source: raw.csv
        max_quarantined: 70%
        columns:
          id: {type: integer, unique: true}
          n: {type: integer, min: {value: 0, on_failure: quarantine}, max: 100}
    """,
    "kept.sql": "select id, n from raw where n < 50",
    "kept.yml": "columns: {id: {}, n: {max: 40}}",
    "constants.py": "FACTOR = 2\n",
    "calculations.py": """
        from .constants import FACTOR

        def scale(frame):
            return frame.assign(n=frame.n * FACTOR)
    """,
    "assets.py": """
        from .calculations import scale

        @qp.table
        def scaled(kept):
            return scale(kept)

        @qp.check("scaled")
        def is_small(scaled):
            return scaled.n < 1000
    """,
    "checks/positive.sql": "select * from kept where n < 0",
}


@pytest.fixture
def built(folder):
    assert set(folder.write(FILES).outcomes().values()) == {"published"}
    return folder


def ran(folder, **options):
    results = folder.build(**options).values()
    return {r.label: (r.outcome, r.reason) for r in results if r.reason != "nothing changed"}


def test_comments_layout_and_touching_change_nothing(built):
    built.edit("kept.sql", "select id, n", "-- Small ones.\nSELECT id,\n  n")
    built.edit("calculations.py", "    return", '    """Scale it."""\n    # by the factor\n\n    return')
    built.edit("raw.yml", "source:", "description: Raw.\n# a comment\nsource:")
    os.utime(built.path / "raw.csv", (1, 1))
    assert ran(built) == {}


def test_a_module_that_the_function_imports_is_its_code(built):
    built.edit("constants.py", "2", "3")
    assert ran(built) == {"scaled": ("published", "code changed")}
    assert built.rows("scaled") == [(1, 15), (2, 21)]


def test_an_edit_that_keeps_size_and_time_is_seen(built):
    before = (built.path / "raw.csv").stat()
    built.edit("raw.csv", "1,5", "1,6")
    os.utime(built.path / "raw.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert ran(built)["raw"] == ("published", "source changed")


def test_identical_rows_stop_the_cascade(built):
    built.write({"raw.csv": "n,id\n5,1\n60,4\n7,2\n"})
    assert ran(built) == {"raw": ("published", "source changed"), "kept": ("published", "input raw changed")}


def test_swapped_cells_are_other_content(built):
    built.write({"raw.csv": "id,n\n1,7\n2,5\n3,-1\n"})
    assert list(ran(built)) == ["raw", "kept", "scaled"]


@pytest.mark.parametrize(
    ("file", "old", "new", "table"),
    [
        ("assets.py", "1000", "999", "scaled"),
        ("checks/positive.sql", "< 0", "< 1", "kept"),
        ("kept.yml", "40", "30", "kept"),
        ("raw.yml", "columns:", "checks: [{rows: {min: 2}}]\ncolumns:", "raw"),
    ],
)
def test_a_changed_check_audits_without_building(built, file, old, new, table):
    built.edit(file, old, new)
    assert ran(built) == {table: ("unchanged", "checks changed")}
    assert ran(built) == {}


def test_a_stricter_check_rejects_the_published_rows_until_it_is_mended(built):
    built.edit("kept.yml", "40", "6")
    assert built.outcomes() == {"raw": "unchanged", "kept": "rejected", "scaled": "blocked"}
    assert ran(built)["kept"] == ("rejected", "its last attempt was rejected")
    assert built.outcomes("scaled", allow_stale=True) == {"scaled": "unchanged"}
    built.edit("kept.yml", "6", "40")
    assert built.outcomes() == {"raw": "unchanged", "kept": "published", "scaled": "unchanged"}


def test_a_changed_quarantine_rule_builds_again(built):
    built.edit("raw.yml", "value: 0", "value: -5")
    built.build("raw")
    assert len(built.rows("raw")) == 3
    built.edit("raw.yml", "value: -5", "value: 6")
    built.build("raw")
    assert built.rows("raw") == [(2, 7)]


def test_clock_dependent_checks_run_again(folder):
    contract = "source: t.csv\ncolumns: {at: {type: timestamptz}}\nchecks: [{fresh: {column: at, within: 1d}}]"
    folder.write({"t.yml": contract, "t.csv": "at\n2024-01-01T00:00:00Z\n"})
    days = [datetime(2024, 1, day, hour, tzinfo=UTC) for day, hour in ((1, 6), (1, 23), (2, 1))]
    assert [folder.outcomes(now=day)["t"] for day in days] == ["published", "unchanged", "rejected"]


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"assets.py": "@qp.table\ndef t():\n    return pd.DataFrame({'n': [1]})"}, "it has no input tables"),
        (
            {"assets.py": "@qp.table\ndef t(one):\n    return one.assign(at=pd.Timestamp.now())"},
            "it calls pd.Timestamp.now, which is not known to be pure",
        ),
        (
            {"assets.py": "@qp.table\ndef t(one):\n    return one.assign(n=len(open(__file__).read()))"},
            "it calls open, which is not known to be pure",
        ),
        ({"t.sql": "select current_date as day from one"}, "it reads the clock"),
        ({"t.sql": "select random() as r from one"}, "it draws random values"),
    ],
)
def test_what_cannot_be_known_is_built_again(folder, files, reason):
    folder.write({"one.sql": "select 1 as n from range(1)", **files}).build()
    assert ran(folder) == {"t": ("published", reason)}


def test_force_builds_everything(built):
    assert set(ran(built, force=True).values()) == {("published", "forced")}


def test_a_function_is_run_again_when_its_rows_come_in_another_order(folder):
    first = "@qp.table\ndef first(copy):\n    return copy.drop_duplicates('id')"
    folder.write({"t.yml": "source: t.csv", "t.csv": "id,v\n1,a\n1,b\n", "assets.py": first})
    folder.write({"copy.sql": "select * from t", "total.sql": "select count(*) as n from t"}).build()
    assert list(ran(folder.write({"t.csv": "id,v\n1,b\n1,a\n"}))) == ["t", "copy", "first"]
    assert folder.rows("first") == [("1", "b")]


def test_a_sum_of_zero_and_of_minus_one_cent_are_other_content(folder):
    folder.write({"t.yml": "source: t.csv\ncolumns: {n: {type: 'decimal(12,2)'}}", "t.csv": "n\n5\n-5\n"})
    folder.write({"total.sql": "select sum(n) as n from t", "even.sql": "select n = 0 as even from total"}).build()
    folder.write({"t.csv": "n\n5\n-5.01\n"}).build()
    assert folder.rows("even") == [(False,)]


@pytest.mark.slow
def test_another_version_of_a_library_builds_a_function_again(folder, tmp_path, monkeypatch):
    site = tmp_path / "site-packages"
    (site / "rates").mkdir(parents=True)
    (site / "rates" / "__init__.py").write_text("RATE = 2")
    monkeypatch.syspath_prepend(site)
    function = "import rates\n@qp.table(pure=True)\ndef t(one):\n    return one * rates.RATE"
    folder.write({"one.sql": "select 1 as n", "assets.py": function})
    reasons = []
    for version in ("1.0", "1.0", "1.1"):
        shutil.rmtree(next(site.glob("*.dist-info"), site / "none"), ignore_errors=True)
        (site / f"rates-{version}.dist-info").mkdir()
        (site / f"rates-{version}.dist-info" / "METADATA").write_text(f"Name: rates\nVersion: {version}\n")
        command = [sys.executable, "-m", "quality_pipeline.cli", "build", folder.path, "--format", "json"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), *sys.path])}
        run = subprocess.run(command, env=environment, capture_output=True, check=True)
        reasons.append(json.loads(run.stdout)["tables"][-1]["reason"])
    assert reasons == ["never built", "nothing changed", "a library changed"]


def test_a_first_publish_that_was_cut_short_gives_no_claim_to_a_later_quarantine_table(folder):
    folder.write({"t.sql": "SELECT 1 AS n"})
    with folder.store.lock("t"), folder.store.session() as session:
        session.commit(Change(states=[State(table="t").unsettled()]))
    assert folder.outcomes() == {"t": "published"}
    theirs = shutil.copy(folder.store.folder / "t.parquet", folder.store.folder / "t_quarantine.parquet")
    refused = folder.write({"t.sql": "SELECT 2 AS n"}).build()["t"]
    assert refused.outcome == "crashed" and "--adopt" in refused.error
    assert os.path.exists(theirs)
