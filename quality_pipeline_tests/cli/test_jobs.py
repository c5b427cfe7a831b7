"""`build --jobs`: independent tables overlap, and all else is as with one job."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise

import psycopg
import pytest

from quality_pipeline.gate.request import Flags, Request
from quality_pipeline.project.graph import load_project
from quality_pipeline.runner.jobs import Footprint, predecessors, side_by_side
from quality_pipeline_tests.folders import Folder

# It runs until the test lets go of the lock.
HELD = "-- dialect: postgres\nSELECT 1 AS n FROM pg_advisory_xact_lock_shared(7)"
DAILY = "timezone: UTC\npartitions: {every: day, column: day, start: 2024-01-01, end: 2024-01-02}\n"
SHOP = {
    "customers.csv": "id\n1\n2\n",
    "customers.yml": "source: customers.csv\ncolumns: {id: {type: integer}}",
    "products.sql": "select 1 as id union all select 2",
    "orders.sql": "select 1 as buyer, 1 as product union all select 2, 2",
    "orders.yml": "columns: {buyer: {references: customers.id}, product: {references: products.id}}",
    "debit.sql": "select 1 as n",
    "debit.yml": "publish_with: [credit]",
    "credit.sql": "select 1 as n",
    "credit.yml": "columns: {n: {min: 0}}",
    "balance.sql": "select * from debit",
    **{f"{name}.sql": "select cast($partition_start as date) as day" for name in ("clicks", "views")},
    **{f"{name}.yml": DAILY for name in ("clicks", "views")},
    "assets.py": """
        import threading

        @qp.table
        def scored(orders):
            assert threading.current_thread() is threading.main_thread()
            return orders

        @qp.table
        def logged(products, context):
            return products
    """,
}
CHANGED = {
    "customers.csv": "id\n1\n",
    "products.sql": "select 1 as id",
    "orders.sql": "select 1 as buyer, 1 as product",
    "debit.sql": "select 2 as n",
    "credit.sql": "select -1 as n",
}


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def holding_queries(url):
    """Gives a function that counts the `HELD` queries that are running."""
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("SELECT pg_advisory_lock(7)")
        yield lambda: connection.execute("SELECT count(*) FROM pg_locks WHERE objid = 7 AND NOT granted").fetchone()[0]


def test_turns_wait_for_what_they_read_and_for_whatever_could_share_their_commit(folder):
    project = load_project(folder.write(SHOP).path)
    names = ["customers", "products", "credit", "debit", "orders", "balance", "clicks", "views", "scored"]

    def waits(**flags):
        found = predecessors(Footprint.of(Request(project, project.table(n), flags=Flags(**flags))) for n in names)
        return {name: {names[at] for at in before} for name, before in zip(names, found, strict=True) if before}

    assert waits() == {
        "products": {"customers"},
        "debit": {"credit"},
        "orders": {"products"},
        "balance": {"debit"},
        "scored": {"orders"},
    }
    assert waits(together=True) == {name: {before} for before, name in pairwise(names)}


def test_an_error_is_raised_and_no_later_turn_begins():
    taken, footprint = [], Footprint(frozenset(), frozenset("t"), calls_functions=False)
    with pytest.raises(ZeroDivisionError):
        side_by_side([footprint] * 3, lambda at: taken.append(1 / (1 - at)), 2)
    assert taken == [1]


def test_other_stores_say_that_they_build_one_table_at_a_time(folder):
    run = folder.write({"a.sql": "select 1 as n"}).cli("build", "--jobs", "2")
    assert run.exit_code == 0 and "--jobs has no effect" in run.stderr


@pytest.mark.slow
def test_so_many_queries_run_at_once_beside_a_step_that_needs_dagster(postgres_url, tmp_path):
    own = "@qp.table\ndef early(context):\n    return pd.DataFrame({'n': [1]})"
    folder = Folder(tmp_path, postgres_url).write({**{f"t{n}.sql": HELD for n in range(5)}, "assets.py": own})
    with ThreadPoolExecutor(1) as pool, holding_queries(postgres_url) as running:
        build = pool.submit(folder.cli, "build", "--jobs", "3")
        until(lambda: running() >= 3 or build.done())
        time.sleep(0.5)
        assert running() == 3
    assert build.result().exit_code == 0
    counts = [line.split()[0] for line in build.result().stderr.splitlines() if line.startswith("[")]
    assert counts == [f"[{n}/6]" for n in range(1, 7)]


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--together"]])
def test_results_are_those_of_one_job(postgres_url, tmp_path, options):
    def build(jobs):
        code, tables = folder.json("build", "--schema", f"jobs_{jobs}", "--jobs", jobs, *options)
        return code, [table | {"seconds": 0} for table in tables]

    folder = Folder(tmp_path, postgres_url)
    for files, expected in ((SHOP, 0), (CHANGED, 1)):
        folder.write(files)
        code, tables = build("4")
        assert code == expected and (code, tables) == build("1")
    outcomes = {table["table"]: table["outcome"] for table in tables}
    assert (outcomes["credit"], outcomes["debit"], outcomes["balance"]) == ("rejected", "blocked", "blocked")
    assert {outcomes[name] for name in ("customers", "products", "orders")} == {"blocked" if options else "published"}


@pytest.mark.slow
def test_small_partitions_still_share_commits(postgres_url, tmp_path):
    days = {name: text.replace("01-02", "01-20") for name, text in SHOP.items() if name.startswith(("clicks", "views"))}
    assert Folder(tmp_path, postgres_url).write(days).cli("build", "--jobs", "2").exit_code == 0
    with psycopg.connect(postgres_url) as connection:
        days, commits = connection.execute("SELECT count(*), count(DISTINCT cast(xmin AS text)) FROM views").fetchone()
    assert days == 20 > commits


@pytest.mark.slow
def test_ctrl_c_stops_queries_and_waits_and_records_nothing(postgres_url, tmp_path):
    folder = Folder(tmp_path, postgres_url).write({"a.sql": "select 1 as n", "b.sql": HELD, "c.sql": HELD})
    command = [sys.executable, "-m", "quality_pipeline.cli", "build", tmp_path, "--store", folder.url, "--jobs", "3"]
    with holding_queries(postgres_url) as running, folder.store.lock("a"):
        with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as build:
            until(lambda: running() == 2 or build.poll() is not None)
            build.send_signal(signal.SIGINT)
            assert build.wait(30) == 130
        assert running() == 0
    with folder.store.session(read_only=True) as session:
        assert not session.tables() and not session.table_states("abc")


@pytest.mark.spark
def test_on_spark_a_table_is_published_while_an_earlier_one_waits(spark_url, tmp_path):
    files = {"a.sql": "select 1 as n", "b.sql": "select 2 as n", "c.sql": "select 3 as n", "d.sql": "from a"}
    folder = Folder(tmp_path, spark_url).write(files)
    with ThreadPoolExecutor(1) as pool, folder.store.lock("a"):
        build = pool.submit(folder.json, "build", "--jobs", "3")
        until(lambda: time.sleep(1) or folder.store.tables() == ["b", "c"] or build.done())
        assert not build.done()
    code, tables = build.result()
    assert (code, [table["table"] for table in tables], folder.rows("d")) == (0, ["a", "b", "c", "d"], [(1,)])
