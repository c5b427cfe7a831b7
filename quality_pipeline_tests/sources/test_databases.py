"""A database that is reached through SQLAlchemy, as a source. These run on MariaDB."""

import json
import subprocess
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest

import quality_pipeline as qp
from quality_pipeline_tests.buckets.test_sources import run
from quality_pipeline_tests.conftest import NOWHERE
from quality_pipeline_tests.folders import Folder

slow = pytest.mark.slow
LONG = "12345678901234567890123456789012345.123456789012345678901234567891"
# MariaDB's type: a value in its SQL, and the same as it is published.
VALUES = {
    "BIGINT": (-(2**63), -(2**63)),
    "BIGINT UNSIGNED": (2**64 - 1, Decimal(2**64 - 1)),
    "INT UNSIGNED": (2**32 - 1, 2**32 - 1),
    "DECIMAL(38,20)": ("123456789012345678.12345678901234567891", Decimal("123456789012345678.12345678901234567891")),
    "DECIMAL(65,30)": (LONG, LONG),
    "DOUBLE": ("1.2345678901234567e-20", 1.2345678901234567e-20),
    "FLOAT": ("1.2345678", 1.2345678),
    "BIT(9)": ("b'100000001'", 257),
    "YEAR": (2024, 2024),
    "DATE": ("'0001-01-01'", date(1, 1, 1)),
    "DATETIME(6)": ("'2024-03-31 02:30:00.000001'", datetime(2024, 3, 31, 2, 30, 0, 1)),
    "TIMESTAMP NULL": ("'2024-01-01 05:45:00'", datetime(2024, 1, 1, tzinfo=UTC)),
    "TIME(6)": ("'00:00:00.5'", time(0, 0, 0, 500_000)),
    "TIME": ("'-838:59:59'", "-838:59:59"),
    "VARCHAR(9)": ("' é😀%s '", " é😀%s "),
    "SET('a','b')": ("'a,b'", "a,b"),
    "JSON": ("""'{"a": 1.10}'""", '{"a": 1.10}'),
    "BLOB": ("x'00ff'", b"\x00\xff"),
}


def source(database, table="t"):
    return f"source: {{url: '{database.url}', table: '{table}'}}\n"


def failures(result):
    return {check.name: check.failed_rows for check in result.checks if check.status == "failed"}


def rows_sent(database):
    return int(database.run("SHOW GLOBAL STATUS LIKE 'Rows_sent'")[0][1])


@slow
def test_every_value_arrives_exactly(mariadb, folder):
    columns = ", ".join(f"`c {at}%:` {kind}" for at, kind in enumerate(VALUES))
    values = ", ".join(str(value) for value, _ in VALUES.values())
    mariadb.run(f"CREATE TABLE `Order` ({columns})", f"INSERT INTO `Order` VALUES ({values}), ({'NULL,' * 17} NULL)")
    assert folder.write({"a.yml": source(mariadb, f"{mariadb.name}.order")}).outcomes() == {"a": "published"}
    with folder.store.session(read_only=True) as session:
        full, empty = session.engine.stream(session.require("a")).read_all().to_pylist()
    assert list(full.values()) == [value for _, value in VALUES.values()] and set(empty.values()) == {None}
    assert mariadb.password not in "".join(file.read_text() for file in folder.store.folder.rglob("*.json"))


@slow
def test_our_rules_judge_and_not_the_databases(mariadb):
    mariadb.run(
        "CREATE TABLE t (code VARCHAR(5), day DATE, at TIMESTAMP NULL, n BIGINT UNSIGNED, d DECIMAL(65,30), ok BOOL)",
        "INSERT INTO t VALUES ('a', '2024-01-01', '2024-01-01', 1, 1.5, 1), ('A', '0000-00-00', 0, ~0, 1.001, 0), "
        f"('á', '2024-02-00', NULL, 2, {LONG}, 2)",
    )
    columns = {
        "code": {"unique": True, "allowed": ["a"]},
        **{name: {"type": kind} for name, kind in [("day", "date"), ("at", "timestamptz"), ("n", "integer")]},
        **{"d": {"type": "decimal(9,2)"}, "ok": {"type": "boolean"}},
    }
    store, expected = qp.open_store(mariadb.url), {"code_allowed": 2, "n_type": 1, "d_type": 2, "ok_type": 1}
    result = qp.validate(store, qp.Contract(columns=columns), name="t")
    assert failures(result) == expected | {"day_type": 2, "at_type": 1}
    assert [row["day"] for row in result.check("day_type").sample] == ["0000-00-00", "2024-02-00"]
    lenient = qp.Contract(columns=columns, read={"missing": ["0000-00-00", "0000-00-00 00:00:00"]})
    assert failures(qp.validate(store, lenient, name="t")) == expected | {"day_type": 1}


@slow
@pytest.mark.parametrize("kind", ["DATE", "DATETIME", "TIMESTAMP NULL", "VARCHAR(30)"])
def test_a_partition_fetches_about_its_own_rows_and_sees_those_that_have_none(mariadb, folder, kind):
    mariadb.run(
        f"CREATE TABLE t (id INT, at {kind})",
        "SET time_zone = '+00:00'",
        "INSERT INTO t SELECT seq, '2024-01-01' + INTERVAL seq HOUR FROM seq_0_to_2399",
    )
    ours = {"DATE": "date", "TIMESTAMP NULL": "timestamptz"}.get(kind, "timestamp")
    contract = f"""
        timezone: Asia/Tokyo
        read: {{parse: true}}
        partitions: {{every: day, column: at, start: 2024-01-01}}
        columns: {{id: {{}}, at: {{type: {ours}}}}}
    """
    folder.write({"a.yml": f"        {source(mariadb)}{contract}"})
    before, first = rows_sent(mariadb), 24 - 9 * (ours == "timestamptz")
    assert folder.outcomes(partition="2024-01-02") == {"a[2024-01-02]": "published"}
    assert [id for id, _ in folder.rows("a")] == list(range(first, first + 24))
    assert (rows_sent(mariadb) - before < 200) == (kind != "VARCHAR(30)")
    unreal = ["0000-00-00"] if ours == "timestamptz" else ["0000-00-00", "2023-05-00", "2023-02-31", "0000-01-01"]
    values = ", ".join(f"(-1, '{day}')" for day in unreal)
    mariadb.run("SET sql_mode = 'ALLOW_INVALID_DATES'", f"INSERT INTO t VALUES {values}")
    assert failures(folder.build(partition="2024-01-02")["a[2024-01-02]"])["at_type"] == len(unreal)


@slow
@pytest.mark.parametrize(
    ("kind", "value", "lookback"),
    [
        ("BIGINT UNSIGNED", "18446744073709500000 + id", ""),
        ("DECIMAL(30,20)", "1 + id * 0.00000000000000000001", ""),
        ("DATE", "'2024-01-01' + INTERVAL id DAY", ", lookback: 1d"),
        ("DATETIME(6)", "'2024-01-01 00:00:00.000001' + INTERVAL id HOUR", ", lookback: 1h"),
        ("TIMESTAMP NULL", "'2024-01-01' + INTERVAL id HOUR", ""),
    ],
)
def test_a_cursor_fetches_about_the_new_rows_and_loses_none(mariadb, folder, kind, value, lookback):
    def add(rows):
        mariadb.run(f"INSERT INTO t SELECT n, {value} FROM ({rows}) AS new")

    mariadb.run(f"CREATE TABLE t (n INT, at {kind})")
    add("SELECT seq AS n, seq AS id FROM seq_1_to_1000")
    write = "{merge: [n]}" if lookback else "append"
    contract = f"timezone: America/Lima\nwrite: {write}\ncursor: {{column: at{lookback}}}"
    assert folder.write({"a.yml": source(mariadb) + contract}).outcomes() == {"a": "published"}
    add(f"SELECT 1001 AS n, {1000 - bool(lookback)} AS id UNION SELECT 1002, 1001")
    before = rows_sent(mariadb)
    assert folder.outcomes() == {"a": "published"} and rows_sent(mariadb) - before < 50
    assert [n for n, _ in folder.rows("a")] == list(range(1, 1003))
    assert folder.outcomes() == {"a": "unchanged"}
    mariadb.run("INSERT INTO t VALUES (1003, NULL)")
    assert folder.outcomes() == {"a": "rejected"}


@slow
def test_the_commands_take_a_url_and_keep_its_password_to_themselves(mariadb, tmp_path, monkeypatch):
    mariadb.run(
        "CREATE TABLE t (id INT PRIMARY KEY, day DATE)",
        "INSERT INTO t SELECT seq, '2024-01-01' + INTERVAL seq DAY FROM seq_1_to_50",
        "CREATE VIEW v AS SELECT id FROM t",
    )
    runs = [
        run("profile", mariadb.url, "--table", "t", "--format", "json"),
        run("init", tmp_path, "--from", mariadb.url),
        run("check", mariadb.url, "--table", "t", "--contract", tmp_path / "t.yml"),
        run("check", mariadb.url, "--table", "tt", "--contract", tmp_path / "t.yml"),
        run("profile", mariadb.url.replace("@", "0@"), "--table", "t"),
    ]
    assert [each.exit_code for each in runs] == [0, 0, 0, 2, 2] and json.loads(runs[0].stdout)["rows"] == 50
    assert "Did you mean `t`?" in runs[3].output and "Access denied" in runs[4].output
    written = "".join(file.read_text() for file in tmp_path.rglob("*") if file.is_file())
    assert mariadb.password not in written + "".join(each.output for each in runs)
    monkeypatch.setenv("SOURCE_URL", mariadb.url)
    assert Folder(tmp_path).outcomes() == {"t": "published", "v": "published"}


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("mysql+pymysql://me:hunter2@HOST/shop", "Cannot read mysql+pymysql://me:***@"),
        ("mysql+pymysql://me@HOST/shop?password=hunter2", "Cannot read mysql+pymysql://me@"),
        ("mysql+pymysql://me:a@hunter2@HOST/shop", "is malformed"),
        ("mysql+pymysql://me:hunter2/shop", "is malformed"),
        ("mysql+absent://me:hunter2@HOST/shop", "is not installed"),
        ("mssql+pymssql://me:hunter2@HOST/shop", "is not installed"),
    ],
)
def test_a_database_that_cannot_be_reached_gets_one_line_without_the_password(url, message):
    done = run("profile", url.replace("HOST", NOWHERE.removeprefix("http://")), "--table", "t")
    assert done.exit_code == 2 and message in done.output
    assert done.output.count("\n") == 1 and "hunter2" not in done.output


def test_it_is_no_store_to_build_into(tmp_path):
    url = f"mysql+pymysql://me:hunter2@{NOWHERE.removeprefix('http://')}/shop"
    done = Folder(tmp_path, url).write({"a.sql": "SELECT 1 AS one"}).cli("build")
    assert done.exit_code == 2 and "`source`" in done.output and "hunter2" not in done.output


@slow
def test_the_rows_are_streamed(mariadb):
    """Python's own memory, which the driver's rows would fill. DuckDB's is bounded by spilling."""
    mariadb.run("CREATE VIEW t AS SELECT seq AS id, repeat('x', 10000) AS body FROM seq_1_to_10000")
    code = f"""if True:
        import sqlalchemy, pandas, tracemalloc, quality_pipeline as qp
        tracemalloc.start()
        result = qp.validate(qp.open_store({mariadb.url!r}), qp.Contract(), name="t")
        print(result.rows, tracemalloc.get_traced_memory()[1] >> 20)
    """
    rows, megabytes = map(int, subprocess.check_output([sys.executable, "-c", code]).split())
    assert rows == 10_000 and megabytes < 60
