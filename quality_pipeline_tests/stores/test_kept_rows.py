"""The rows that a write replaces are kept in a hidden table, in the same commit, until a later one drops them."""

from dataclasses import replace

import pytest

from quality_pipeline.stores.records import State
from quality_pipeline.stores.store import Change, Slice, Write, kept_name
from quality_pipeline.stores.transaction import Transaction
from quality_pipeline.stores.urls import open_store

pytestmark = pytest.mark.integration

KEPT = kept_name("t", 2)


def commit(store, n=None, part=None, **options):
    with Transaction(store, ["t"]) as transaction:
        rows = n and transaction.engine.relation(f"(SELECT {n} AS n, '{part or 'a'}' AS part)")
        writes = [Write("t", rows, part and Slice(part, "part", part), keep_as=options.pop("keep_as", None))]
        transaction.stage(Change(writes if n else [], [State(table="t")], **options))
        transaction.commit()


def rows(store, name):
    with store.session(read_only=True) as session:
        found = session.table(name)
        return found and sorted(session.engine.fetch(f"SELECT * FROM {found.sql} AS t"))


def test_a_whole_table_is_kept_until_it_is_dropped(store_url):
    store = open_store(store_url)
    commit(store, 1)
    commit(store, 2, keep_as=KEPT)
    assert (rows(store, "t"), rows(store, KEPT), store.tables()) == ([(2, "a")], [(1, "a")], ["t"])
    commit(store, drops=[KEPT])
    assert (rows(store, "t"), rows(store, KEPT)) == ([(2, "a")], None)


def test_only_the_replaced_partition_is_kept(store_url):
    store = open_store(store_url)
    commit(store, 1, "a")
    commit(store, 2, "b")
    commit(store, 3, "b", keep_as=KEPT)
    assert (rows(store, "t"), rows(store, KEPT)) == ([(1, "a"), (3, "b")], [(2, "b")])


def test_a_store_that_cannot_keep_rows_is_given_a_copy_to_write(tmp_path):
    store = open_store(f"sqlite:///{tmp_path / 'plain.sqlite'}")
    store.capabilities = replace(store.capabilities, keeps_replaced=False)
    commit(store, 1, "a")
    commit(store, 2, "b")
    commit(store, 3, "b", keep_as=KEPT)
    assert (rows(store, "t"), rows(store, KEPT)) == ([(1, "a"), (3, "b")], [(2, "b")])


@pytest.mark.parametrize("indexed", [False, True])
def test_a_view_in_duckdb_follows_its_table(tmp_path, indexed):
    store = open_store(f"duckdb:///{tmp_path / 'store.duckdb'}")
    commit(store, 1)
    with store.connect() as connection:
        connection.execute("CREATE VIEW v AS FROM t" + "; CREATE INDEX i ON t (n)" * indexed)
    commit(store, 2, keep_as=KEPT)
    assert (rows(store, "v"), rows(store, KEPT)) == ([(2, "a")], [(1, "a")])


def test_a_kept_file_is_a_link_that_only_writers_can_reach(tmp_path):
    store = open_store(f"parquet:///{tmp_path}")
    commit(store, 1, "a")
    (tmp_path / "t").chmod(0o750)
    inode = (tmp_path / "t" / "a.parquet").stat().st_ino
    commit(store, 2, "a", keep_as=KEPT)
    [kept] = tmp_path.rglob(f"{KEPT}*")
    assert (kept.stat().st_ino, kept.parent.stat().st_mode & 0o777) == (inode, 0o700)


def test_kept_rows_in_postgres_get_no_default_readers_or_subscribers(postgres, postgres_url):
    store = open_store(postgres_url)
    commit(store, 1)
    with postgres.connect(postgres_url.rpartition("/")[2]) as admin:
        admin.execute("ALTER DEFAULT PRIVILEGES FOR ROLE owner GRANT SELECT ON TABLES TO PUBLIC")
        admin.execute("CREATE PUBLICATION everything FOR ALL TABLES")
        commit(store, 2, keep_as=KEPT)
        assert admin.execute("SELECT has_table_privilege('public', %s, 'SELECT')", [KEPT]).fetchall() == [(False,)]
        published = {name for (name,) in admin.execute("SELECT tablename FROM pg_publication_tables")}
        assert "t" in published and KEPT not in published
    assert rows(store, KEPT) == [(1, "a")]


def test_a_backup_of_postgres_holds_up_no_publish(postgres, postgres_url):
    store = open_store(postgres_url, wait=5)
    commit(store, 1)
    commit(store, 2, keep_as=KEPT)
    with postgres.connect(postgres_url.rpartition("/")[2]) as backup, backup.transaction():
        backup.execute(f"LOCK TABLE {KEPT} IN ACCESS SHARE MODE")
        commit(store, 3, keep_as=kept_name("t", 3), drops=[KEPT])
    assert rows(store, KEPT) == []
    commit(store, 4, drops=[kept_name("t", 3)])
    assert rows(store, KEPT) is None


@pytest.mark.spark
def test_a_kept_snapshot_in_spark_outlasts_the_grace_period_until_it_is_dropped(spark_url):
    store = open_store(f"{spark_url};grace_hours=0")

    def stored():
        with store.session(read_only=True) as session:
            [holder] = [name for name in session.engine.catalog.names() if name.startswith("_quality_rows_t_")]
        return [row[0] for row in rows(store, holder)]

    commit(store, 1)
    commit(store, 2, keep_as=KEPT)
    commit(store, 3)
    assert (rows(store, KEPT), stored()) == ([(1, "a")], [1, 3])
    commit(store, drops=[KEPT])
    assert stored() == [3]
