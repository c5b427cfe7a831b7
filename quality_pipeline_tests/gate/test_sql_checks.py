"""`checks/*.sql` in a pipeline: where they gate, what they see, and their headers."""

import dagster as dg
import pytest

import quality_pipeline as qp
from quality_pipeline.errors import ProjectError
from quality_pipeline.project.graph import load_project
from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.sql_checks.test_stores import ENDLESS, ENDLESS_ON_SPARK, ITEMS

pytestmark = pytest.mark.integration

PIPELINE = ITEMS | {"kept.sql": "SELECT id, price AS Price FROM items", "other.yml": "source: items.csv"}


def test_checks_see_the_candidate_under_any_spelling_and_keep_it_back(tmp_path, store_url):
    checks = {
        "plain": "SELECT id FROM items EXCEPT SELECT id FROM kept;\n-- rebuild; then look",
        "qualified": "SELECT i.id FROM main.ITEMS i LEFT JOIN Kept ON main.kept.ID = i.id WHERE kept.price IS NULL",
        "shadowed": "WITH kept AS (SELECT id FROM kept) SELECT id FROM items WHERE id NOT IN (SELECT id FROM kept)",
        "tsql": "-- dialect: tsql\nSELECT TOP 5 [id] FROM [items] WHERE id NOT IN (SELECT id FROM kept)",
    }
    folder = Folder(tmp_path / "shop", store_url).write(ITEMS | {"kept.sql": PIPELINE["kept.sql"]})
    folder.write({f"checks/{name}.sql": text for name, text in checks.items()})
    assert folder.outcomes()["kept"] == "published"
    folder.edit("kept.sql", "items", "items WHERE id <> 3")
    result = folder.build()["kept"]
    assert result.outcome == "rejected"
    assert {c.name: (c.message, c.sample) for c in result.failures} == {
        name: (f"{name}.sql returns 1 row", [{"id": 3}]) for name in checks
    }
    assert len(folder.rows("kept")) == 4


def test_headers_decide_the_verdict(tmp_path):
    headers = {
        "a": ("-- on_failure: warn", "warned"),
        "b": ("-- tolerance: 2", "passed"),
        "c": ("-- Tolerance: 50%", "passed"),
        "d": ("-- tolerance: 49%", "failed"),
        "e": ("-- tolerance: 1\n\n-- on failure: warn", "warned"),
        "f": ("-- Note: nothing set", "failed"),
    }
    files = {f"checks/{name}.sql": f"{head}\nFROM items WHERE price < 0" for name, (head, _) in headers.items()}
    files["checks/deep/g.sql"] = "-- on_failure: warn\nSELECT nothing FROM items"
    result = Folder(tmp_path).write(ITEMS | files).build()["items"]
    expected = {name: status for name, (_, status) in headers.items()} | {"g": "error"}
    assert {check.name: check.status for check in result.checks if check.rule == "sql"} == expected


def test_a_new_check_judges_the_published_rows_and_its_removal_lifts_the_rejection(tmp_path):
    folder = Folder(tmp_path).write(ITEMS | {"kept.sql": PIPELINE["kept.sql"]})
    folder.build()
    folder.write({"checks/positive.sql": "FROM items WHERE price < 0"})
    assert folder.outcomes() == {"items": "rejected", "kept": "blocked"}
    (tmp_path / "checks/positive.sql").unlink()
    assert folder.outcomes() == {"items": "published", "kept": "unchanged"}


def test_a_check_past_its_time_limit_blocks_and_the_others_still_run(tmp_path, store_url):
    on_spark = f"-- timeout: 3s\n-- dialect: spark\n-- table: items\n{ENDLESS_ON_SPARK}"
    endless = on_spark if store_url.startswith("sc:") else f"-- timeout: 0.2s\n{ENDLESS}"
    files = {"checks/a.sql": endless, "checks/b.sql": "FROM items WHERE id < 0"}
    result = Folder(tmp_path / "shop", store_url).write(ITEMS | files).build()["items"]
    assert (result.outcome, result.check("a").status, result.check("b").status) == ("rejected", "error", "passed")
    assert "time limit" in result.check("a").message


def test_each_check_is_an_asset_check_of_the_table_that_it_gates(tmp_path):
    files = {f"shop/{name}": text for name, text in PIPELINE.items()} | {
        "shop/checks/rows.sql": "-- Nothing is lost.\nFROM items ANTI JOIN kept USING (id)",
        "shop/checks/sub/no loss.sql": "-- table: Items\n-- description: As the other.\nFROM items, other",
        "checks/across.sql": "FROM other",
    }
    graph = qp.load_pipeline(Folder(tmp_path).write(files).path).resolve_asset_graph()
    specs = {key.to_user_string(): graph.get_check_spec(key).description for key in graph.asset_check_keys}
    assert specs["kept:rows_2"] == "Nothing is lost."
    assert specs["items:no_loss"] == "As the other."
    assert specs["other:across"] == "across.sql returns no rows"
    assert graph.get(dg.AssetKey("items")).parent_keys == {dg.AssetKey("other")}


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("FROM items, other", "-- table:"),
        ("SELECT 1", "-- table:"),
        ("FROM itemz", "Did you mean `items`"),
        ("-- table: kep\nFROM items", "Did you mean `kept`"),
        ("-- table: items\nFROM kept", "cycle"),
        ("-- on_failure: quarantine\nFROM items", "not allowed"),
        ("-- tolerence: 1\nFROM items", "Did you mean `tolerance`"),
        ("-- tolerance: 0.5\nFROM items", "whole count"),
        ("-- timeout: soon\nFROM items", "not a duration"),
        ("-- dialect: postgre\nFROM items", "Did you mean `postgres`"),
        ("-- to do", "one SELECT"),
        ("FROM items; FROM items", "one SELECT"),
        ("DELETE FROM items", "one SELECT"),
        ("SELECT (id FROM items", "not valid"),
    ],
)
def test_a_wrong_check_is_refused_at_load(tmp_path, text, error):
    with pytest.raises(ProjectError, match=error) as raised:
        load_project(Folder(tmp_path).write(PIPELINE | {"checks/wrong.sql": text}).path)
    assert "cycle" in error or "wrong.sql" in str(raised.value)


def test_a_python_check_among_the_sql_is_not_passed_over(tmp_path):
    with pytest.raises(ProjectError, match="Move it up"):
        load_project(Folder(tmp_path).write(ITEMS | {"checks/mine.py": "@qp.check('items')"}).path)
