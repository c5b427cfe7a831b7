"""Folders of checks, as written, in each kind of store."""

import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

import quality_pipeline as qp
from quality_pipeline.engines.time_limit import TimeLimit
from quality_pipeline_tests.folders import Folder

ITEMS = {
    "items.csv": "id,price\n1,5\n2,-1\n3,-2\n4,7\n",
    "items.yml": "source: items.csv\ncolumns: {id: {type: integer}, price: {type: integer}}",
}
LEGACY = """
    ----------------------------
    -- Table: the prices; isn't one negative?
    -- Tolerance: 50%
    -- on_failure: ring the finance team
    ----------------------------
    SELECT i.id, i.price, i.id FROM Items i WHERE price < 0 AND ';' <> '--' ORDER BY 1;
    -- DELETE FROM items WHERE price < 0;
    /* and; this */
"""
NUMBERS = "WITH d AS (SELECT a.id AS n FROM items a, items b, items c) SELECT 1 AS n FROM "
# No square is 200, which an engine learns only by walking the whole product.
SUM = "(a.n + b.n + c.n + d.n + e.n + f.n + g.n)"
ENDLESS = NUMBERS + ", ".join(f"d AS {t}" for t in "abcdefg") + f" WHERE {SUM} * {SUM} = 200"
# Spark cannot stop a task inside a nested loop, which would keep its worker from all later tests.
ENDLESS_ON_SPARK = "SELECT id FROM range(1000000000000000) WHERE id % 7 = 9"


def checked(folder, files, **options):
    folder.write({f"sql/{name}": text for name, text in files.items()})
    return qp.run_sql_checks(folder.path / "sql", folder.url, [], **options)


@pytest.fixture
def shop(tmp_path, store_url):
    folder = Folder(tmp_path / "shop", store_url).write(ITEMS)
    assert folder.outcomes() == {"items": "published"}
    return folder


@pytest.mark.integration
def test_each_file_gets_its_own_verdict_and_nothing_is_written(shop, tmp_path):
    files = {
        "passes.sql": "SELECT * FROM items WHERE price > 100;;",
        "deep/er/legacy.SQL": LEGACY,
        "other/passes.sql": "(SELECT 1 FROM items WHERE 1 = 0)" if "sqlite" not in shop.url else "SELECT 1 WHERE 0",
        "warns.sql": "-- on_failure: warn\nSELECT id FROM items",
        "within.sql": "-- tolerance: 50%\nSELECT id FROM items WHERE price < 0;\n-- half",
        "over.sql": "-- tolerance: 1\nSELECT id FROM items WHERE price < 0",
        "null_row.sql": "SELECT max(id) FROM items WHERE price > 100",
        "translated.sql": "-- dialect: tsql\nSELECT TOP 3 [id] FROM [items] WHERE LEN('ab') = 2",
        "notes.md": "DROP TABLE items",
        ".hidden/x.sql": "DROP TABLE items",
    }
    errors = {
        "syntax": "SELECT id FROM items WHERE id <",
        "brackets": "SELECT 1 WHERE 1 = 0) AS a, (SELECT 2",
        "unclosed": "SELECT 'a",
        "no_table": "SELECT * FROM nothing",
        "comment": "-- to do",
        "two": "SELECT 1 WHERE 1 = 0; SELECT 1 WHERE 1 = 0",
        "commit": "COMMIT; DELETE FROM items",
        "delete": "DELETE FROM items WHERE price < 0",
        "cte": "WITH gone AS (DELETE FROM items RETURNING id) SELECT * FROM gone WHERE 1 = 0",
        "with": "WITH one AS (SELECT 1) UPDATE items SET price = 0",
        "into": "SELECT * INTO copied FROM items",
        "copy": f"COPY items TO '{tmp_path / 'leak'}'",
        "vacuum": f"VACUUM INTO '{tmp_path / 'leak'}'",
    }
    result = checked(shop, files | {f"bad/{name}.sql": text for name, text in errors.items()}, max_rows=3)
    assert {check.name: (check.status, check.failed_rows) for check in result.checks} == {
        **dict.fromkeys(errors, ("error", None)),
        "passes": ("passed", 0),
        "passes_2": ("passed", 0),
        "legacy": ("failed", 2),
        "warns": ("warned", 4),
        "within": ("passed", 2),
        "over": ("failed", 2),
        "null_row": ("failed", 1),
        "translated": ("failed", 3),
    }
    legacy = result.check("legacy")
    assert [list(row.values()) for row in legacy.sample] == [[2, -1, 2], [3, -2, 3]]
    assert legacy.message == "deep/er/legacy.SQL returns 2 rows"
    assert "-- DELETE FROM" in legacy.sql
    assert len(result.check("warns").sample) == 3
    assert shop.store.tables() == ["items"]
    assert shop.rows("items") == [(1, 5), (2, -1), (3, -2), (4, 7)]
    assert not (tmp_path / "leak").exists()


@pytest.mark.integration
def test_the_engine_itself_refuses_to_write(shop, tmp_path):
    leak = tmp_path / "leak"
    writes = ["DELETE FROM items", "SELECT 1; COMMIT; DELETE FROM items", f"ATTACH '{leak}' AS x"]
    writes += [f"VACUUM INTO '{leak}'", f"COPY items TO '{leak}'"]
    with shop.store.session(read_only=True) as session:
        for sql in writes:
            with pytest.raises(qp.QualityPipelineError):
                session.run_native(sql, 1, TimeLimit(30))
    assert len(shop.rows("items")) == 4
    assert not leak.exists()


@pytest.mark.integration
def test_slow_checks_run_side_by_side_and_are_stopped(shop, monkeypatch):
    seconds, endless = (3, ENDLESS_ON_SPARK) if shop.url.startswith("sc:") else (0.5, ENDLESS)
    together, watch = threading.Barrier(3, timeout=60), TimeLimit.watch

    def watch_together(limit, interrupt):
        if limit.seconds == seconds:
            together.wait()
        return watch(limit, interrupt)

    monkeypatch.setattr(TimeLimit, "watch", watch_together)
    files = {f"slow{n}.sql": f"-- timeout: {seconds}s\n{endless}" for n in range(3)}
    result = checked(shop, files | {"then.sql": "SELECT id FROM items"})
    assert not together.broken
    assert [check.status for check in result.checks] == ["error", "error", "error", "failed"]
    assert f"time limit of {seconds} s" in result.checks[0].message


@pytest.mark.slow
def test_sixteen_million_rows_are_counted_and_not_fetched(shop):
    import tracemalloc

    checked(shop, {"many.sql": "SELECT 1"})
    tracemalloc.start()
    (check,) = checked(shop, {"many.sql": NUMBERS + "d AS a, d AS b, d AS c, d AS e"}).checks
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (check.failed_rows, len(check.sample)) == (64**4, 10)
    assert peak < 5_000_000


@pytest.mark.integration
def test_a_schema_is_the_default_one(shop):
    shop.store = qp.open_store(shop.url, schema="dev_checks")
    shop.write({"items.csv": "id,price\n1,1\n", "sql/all.sql": "SELECT * FROM items"}).build()
    assert qp.run_sql_checks(shop.path / "sql", shop.store, []).checks[0].failed_rows == 1


def test_a_table_published_with_sensitive_columns_gives_counts_only(tmp_path):
    folder = Folder(tmp_path).write({"people.csv": "email\nann@example.org\n"})
    folder.write({"people.yml": "source: people.csv\ncolumns: {email: {type: string, sensitive: true}}"}).build()
    result = checked(folder, {"a.sql": "SELECT upper(email) FROM People", "b.sql": "SELECT email::int FROM people"})
    assert [(check.status, check.failed_rows) for check in result.checks] == [("failed", 1), ("error", None)]
    assert "example" not in str(result).lower()


@pytest.mark.integration
def test_a_role_that_may_read_only_the_tables_still_gets_verdicts(tmp_path, postgres, postgres_url):
    folder, database = Folder(tmp_path, postgres_url).write(ITEMS), postgres_url.rpartition("/")[2]
    folder.build()
    with postgres.connect(database) as connection:
        connection.execute("CREATE ROLE checker LOGIN PASSWORD 'checker'; GRANT SELECT ON items TO checker")
    folder.url = postgres.url(database, "checker", "checker")
    (check,) = checked(folder, {"a.sql": "SELECT * FROM items WHERE price < 0"}).checks
    assert (check.status, check.failed_rows, check.sample) == ("failed", 2, [])
    assert "withheld" in check.message


@pytest.fixture
def legacy(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as database:
        database.executescript(
            "CREATE TABLE p (id INTEGER PRIMARY KEY); CREATE TABLE [c's] (p REFERENCES p, note); "
            "INSERT INTO [c's] VALUES (1, CAST(x'ff' AS TEXT)), (2, x'00'), (3, 1)"
        )
    return Folder(tmp_path, f"sqlite:///{tmp_path / 'old.db'}")


def test_sqlite_runs_its_own_sql(legacy):
    files = {"a.sql": "SELECT * FROM [c's] WHERE typeof(note) GLOB '[tb]*'", "b.sql": "PRAGMA foreign_key_check;"}
    result = checked(legacy, files | {"c.sql": "PRAGMA user_version = 2"}, max_rows=1)
    assert [(c.status, c.failed_rows) for c in result.checks] == [("failed", 2), ("failed", 3), ("error", None)]
    assert sorted(path.name for path in legacy.path.iterdir()) == ["old.db", "sql"]


def test_sqlite_never_takes_a_double_quoted_word_for_text(legacy):
    with closing(sqlite3.connect(legacy.path / "old.db")) as database:
        database.executescript(
            "CREATE TABLE o (id, price, status, shipped_at, [Unit `Cost`]); "
            "INSERT INTO o VALUES (1, -1, 'paid', '2024-01-01', 2), (2, 5, 'shipped', NULL, 5)"
        )
    counts = {
        'SELECT * FROM "o" WHERE"price"<0 AND "Unit `Cost`" = 2 -- "prise"': 1,
        """SELECT * FROM o WHERE o."status" = 'shipped' OR status = '"paid"'""": 1,
        'WITH t("total") AS (SELECT sum(price) FROM o) SELECT * FROM t WHERE "total" > 0': 1,
    }
    refused = {
        'SELECT * FROM o WHERE "prise" < 0': "prise",
        'SELECT * FROM o WHERE id = "dropped_column"': "dropped_column",
        'SELECT * FROM o WHERE status = "paid"': "paid",
        'SELECT * FROM o WHERE price = "unit_costs"': "unit_costs",
        'SELECT * FROM o WHERE "email" IS NULL': "email",
        'SELECT * FROM o WHERE "state" = "void"': "state",
        'SELECT * FROM o WHERE 0 = "amount"': "amount",
        'SELECT * FROM o WHERE price > "ceiling"': "ceiling",
        'SELECT * FROM o WHERE price < 0 AND "deleted"': "deleted",
        'SELECT * FROM o WHERE CASE WHEN "deleted" THEN price END': "deleted",
        'SELECT * FROM o WHERE length("email") > 99': "email",
        'SELECT * FROM o WHERE "owner" IN (SELECT id FROM p)': "owner",
        'SELECT "owner" FROM o INTERSECT SELECT id FROM p': "owner",
        'SELECT "amount" AS a FROM o WHERE a < 0': "amount",
    }
    checks = checked(legacy, {f"{n:02}.sql": sql for n, sql in enumerate([*counts, *refused])}).checks
    assert {check.sql: check.failed_rows for check in checks if check.status != "error"} == counts
    assert {check.sql: check.message.split('"')[1] for check in checks if check.status == "error"} == refused
    assert "single quotes" in checks[-1].message


def test_an_empty_folder_or_absent_database_is_an_error(legacy):
    run = legacy.cli("sql-checks")
    assert run.exit_code == 2
    assert "has no .sql files" in run.stderr
    run = Folder(legacy.path).write({"a.sql": "SELECT 1 WHERE 0"}).cli("sql-checks")
    assert run.exit_code == 2
    assert "does not exist" in run.stderr
    assert not (legacy.path / "warehouse.duckdb").exists()


def test_the_command_shows_file_sql_count_and_rows(legacy):
    run = legacy.write({"sub/all.sql": "SELECT p AS parent FROM [c's]"}).cli("sql-checks", "--max-rows", "2")
    assert run.exit_code == 1
    lines = [line.strip() for line in run.stdout.splitlines()]
    assert lines[-7].endswith("sub/all.sql returns 3 rows")
    assert lines[-6:] == ["SELECT p AS parent FROM [c's]", "parent", "1", "2", "", "Checks: 1 failed."]
    assert "SELECT p AS parent" in legacy.cli("sql-checks", "--format", "junit").stdout


@pytest.mark.integration
def test_the_command_imports_neither_dagster_nor_pandas(legacy):
    legacy.write({"a.sql": "SELECT 1"})
    command = [sys.executable, "-X", "importtime", "-m", "quality_pipeline.cli", "sql-checks", str(legacy.path)]
    run = subprocess.run([*command, "--store", legacy.url], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert (run.returncode, imported & {"click", "dagster", "pandas"}) == (1, {"click"})


def test_the_faults_of_the_faulty_chinook(shared_data, tmp_path):
    shutil.copy(shared_data / "chinook" / "chinook-faulty.sqlite", tmp_path / "faulty.sqlite")
    files = {
        "mispriced.sql": "SELECT * FROM InvoiceLine l JOIN Track t USING (TrackId) WHERE l.UnitPrice <> t.UnitPrice;",
        "missing.sql": "SELECT TrackId FROM TableA EXCEPT SELECT TrackId FROM TableB;\n-- copy them again",
        "unpriced.sql": "SELECT * FROM [Track] WHERE ifnull(UnitPrice, 0) = 0",
    }
    result = checked(Folder(tmp_path, f"sqlite:///{tmp_path / 'faulty.sqlite'}"), files)
    assert [check.failed_rows for check in result.checks] == [1, 9, 0]
