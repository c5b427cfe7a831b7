"""Nothing is built on rows that were not audited, and rows that someone changed are not called unchanged."""

import logging

import duckdb
import pytest

from quality_pipeline.stores.store import Change, Write
from quality_pipeline_tests.folders import Folder

pytestmark = pytest.mark.integration

ITEMS = {"t.yml": "source: t.csv\ncolumns: {n: {type: integer, min: 0}}", "t.csv": "n\n1\n2\n"}
TOTAL = {"total.sql": "select sum(n) as n from t"}
DAYS = "timezone: UTC\npartitions: {every: day, column: d, start: 2024-01-01, end: 2024-01-03}\n"


def overwrite(folder, query):
    """As another program would: the records stay as they are."""
    with folder.store.lock("t"), folder.store.session() as session:
        states = list(session.states("t").values())
        session.commit(Change([Write("t", session.engine.relation(f"({query})"))], states))


def test_an_edited_table_feeds_nothing_and_is_built_again(on_store):
    on_store.write(ITEMS | TOTAL).build()
    overwrite(on_store, "SELECT CAST(1 AS BIGINT) AS n UNION ALL SELECT 3")
    blocked = on_store.build("total", force=True)["total"]
    assert (blocked.outcome, on_store.rows("total")) == ("blocked", [(3,)]) and "rows of t" in blocked.reason
    assert on_store.outcomes() == {"t": "published", "total": "unchanged"}
    assert on_store.rows("t") == [(1,), (2,)]


def test_a_forced_build_reads_the_published_rows_only_to_keep_them_as_a_version(tmp_path, caplog):
    folder = Folder(tmp_path).write(ITEMS)
    folder.build()
    with caplog.at_level(logging.DEBUG, "quality_pipeline.sql"):
        assert folder.outcomes(force=True) == {"t": "published"}
    assert caplog.messages and not [sql for sql in caplog.messages if sql.startswith("SELECT") and '."t"' in sql]
    overwrite(folder, "SELECT CAST(-1 AS BIGINT) AS n")
    for rows, versions in (("3", [2]), ("4", [3, 2])):
        folder.write({"t.csv": f"n\n{rows}\n"}).build(force=True)
        with folder.store.session(read_only=True) as session:
            log = session.states("t")[None].log
        assert [log.current.number, *(each.publish.number for each in log.earlier)] == versions


def test_a_file_that_was_cut_to_nothing_is_written_again(folder):
    folder.write(ITEMS).build()
    (folder.store.folder / "t.parquet").write_bytes(b"")
    assert folder.json("build")[1][0]["reason"] == "its published rows were changed or damaged"
    assert folder.rows("t") == [(1,), (2,)]


@pytest.mark.parametrize(("edit", "outcome", "total"), [(-5, "rejected", 6), (5, "unchanged", 9)])
def test_only_the_edited_partition_is_affected_and_without_its_file_it_is_audited(tmp_path, edit, outcome, total):
    contract = "source: '{partition}.csv'\n" + DAYS + "columns: {n: {type: integer, min: 0}, d: {type: date}}"
    folder = Folder(tmp_path).write({"t.yml": contract} | TOTAL)
    folder.write({f"2024-01-0{n}.csv": f"n,d\n{n},2024-01-0{n}\n" for n in (1, 2, 3)}).build()
    (tmp_path / "2024-01-02.csv").unlink()
    with duckdb.connect(folder.store.path) as connection:
        connection.execute(f"update t set n = {edit} where n = 2; delete from t where n = 3")
    assert [table["outcome"] for table in folder.json("build")[1][:3]] == ["unchanged", outcome, "published"]
    assert folder.rows("total") == [(total,)]


def test_an_external_table_is_audited_before_anything_is_built_on_it(on_store, tmp_path):
    writer = Folder(tmp_path / "writer", on_store.url).write({"t.sql": "select 5 as n"})
    writer.build()
    on_store.write({"t.yml": "external: true\ncolumns: {n: {type: integer, min: 0}}"} | TOTAL).build()
    writer.write({"t.sql": "select -5 as n"}).build()
    assert on_store.build("total")["total"].reason == "t now fails n_min" and on_store.rows("total") == [(5,)]
    writer.write({"t.sql": "select 6 as n"}).build()
    assert on_store.outcomes("total") == {"total": "published"} and on_store.rows("total") == [(6,)]


@pytest.mark.parametrize(("span", "counts"), [("0d", [1, 1, 1]), ("1d", [1, 2, 2]), ("all", [3, 3, 3])])
def test_reads_widens_what_a_partition_is_built_from_and_rebuilt_for(folder, span, counts):
    folder.write({"t.yml": "source: '{partition}.csv'\n" + DAYS + "columns: {d: {type: date}}"})
    folder.write({f"2024-01-0{n}.csv": f"d\n2024-01-0{n}\n" for n in (1, 2, 3)})
    folder.write({"seen.sql": "select $partition_start::date as d, count(*) as n from t"})
    assert folder.write({"seen.yml": DAYS + f"reads: {{t: {span}}}"}).cli("build").exit_code == 0
    assert [row[1] for row in folder.rows("seen")] == counts
    outcomes = folder.write({"2024-01-01.csv": "d\n2024-01-01\n2024-01-01\n"}).outcomes()
    assert list(outcomes.values())[3:].count("published") == counts[-1]
