"""Small steps share a commit, and each fares as if it had been built alone."""

import logging
import random
import re
import subprocess
import sys
import threading
import time
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from pprint import pformat

import pytest

import quality_pipeline as qp
from quality_pipeline.gate.request import Request
from quality_pipeline.project.graph import load_project
from quality_pipeline.runner.batches import BatchLimits
from quality_pipeline.runner.observer import Observer
from quality_pipeline.runner.runner import Runner
from quality_pipeline.stores.kept_open import keeping_open
from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.stores.fixtures import fresh_url
from quality_pipeline_tests.stores.outsiders import query
from quality_pipeline_tests.stores.test_kept_open import CLIENT

ALONE, UNTIMED = BatchLimits(steps=1), BatchLimits(seconds=3600)
FIRST, NOW = date(2024, 1, 1), datetime(2024, 6, 1, tzinfo=UTC)


def daily(days):
    last = FIRST + timedelta(days - 1)
    return f"timezone: Europe/London\npartitions: {{every: day, column: day, start: {FIRST}, end: {last}"


def simple(days):
    """A table of so many days, each with one row."""
    contract = daily(days) + "}\nsource: '{partition}.csv'\ncolumns: {day: {type: date}, n: {type: integer, min: 0}}"
    keys = [FIRST + timedelta(day) for day in range(days)]
    return {"t.yml": contract} | {f"{key}.csv": f"day,n\n{key},1\n" for key in keys}


def shop(days, on_duplicate):
    """With every kind of rule that looks at other partitions."""
    return {
        "sales.yml": f"""{daily(days)}, if_absent: empty}}
source: sales/{{partition}}.csv
max_quarantined: 100%
columns:
  day: {{type: date}}
  id: {{type: integer, unique: {{on_failure: {on_duplicate}}}}}
  amount: {{type: integer, max: 1000, min: {{value: 0, on_failure: quarantine}}}}
checks:
  - {{name: usual, steady: sum(amount)}}
  - {{name: usual_by_parity, steady: count(*), by: [parity]}}
  - drift: amount
""",
        "refunds.yml": f"""{daily(days)}, if_absent: empty}}
source: refunds/{{partition}}.csv
max_quarantined: 100%
columns:
  day: {{type: date}}
  sale: {{type: integer, references: {{value: sales.id, on_failure: quarantine}}}}
""",
        "recent.sql": "SELECT CAST($partition_start AS DATE) AS day, sum(amount) AS amount FROM sales",
        "recent.yml": daily(days) + "}\nreads: {sales: 2d}\ncolumns: {day: {type: date}}",
        "set_aside.sql": "SELECT count(*) AS n FROM sales_quarantine",
    }


def deliveries(rng, day, faults):
    """One day's files. It has one of the `faults`, or none."""
    key, fault = FIRST + timedelta(day), rng.choice([*faults, *[None] * len(faults)])
    rows = [[key, day * 10 + n, rng.randrange(90, 110), n % 2] for n in range(4)]
    header = "day,id,amount,parity"
    match fault:
        case "negative" | "too large" | "unusual":
            rows[0][2] = {"negative": -1, "too large": 5000, "unusual": 900}[fault]
        case "another day's key":
            rows[1][1] = max(day + rng.choice([-2, -1, 1]), 0) * 10 + 2
        case "a key is gone":
            del rows[0]
        case "ragged":
            rows[2].append("surplus")
        case "new column":
            header, rows = f"{header},note", [[*row, "x"] for row in rows]
        case "closed":
            return {}
    sales = "\n".join([header, *(",".join(map(str, row)) for row in rows)])
    refunds = f"day,sale\n{key},{max(day - 1, 0) * 10}\n{key},{day * 10 + rng.choice([0, 10])}\n"
    return {f"sales/{key}.csv": sales, f"refunds/{key}.csv": refunds}


def everything(folder, results):
    """All that a build has told and left."""
    with folder.store.session(read_only=True) as session:
        states = {name: session.states(name) for name in ("sales", "refunds", "recent", "set_aside")}
        kept = [t for own in states.values() for s in own.values() for each in s.log.earlier for t in each.tables]
        tables = {name: session.table(name) for name in (*session.tables(), *kept)}
        rows = {name: session.engine.fetch(f"SELECT * FROM {rows.sql} AS t") for name, rows in tables.items() if rows}
        return {
            "results": results,
            "states": states,
            "history": session.history(),
            "columns": {name: rows and list(rows.columns.items()) for name, rows in tables.items()},
            "rows": {name: sorted(own, key=repr) for name, own in rows.items()},
        }


def lines(value):
    """Without the time that was taken, and the schema's name, which queries have."""
    return re.sub(r"seconds=[^,]+|singly|batched", "", pformat(value, width=10_000)).split(", ")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "seed", "days"), [("duckdb", 1, 10), ("duckdb", 2, 6), ("parquet", 3, 6), ("postgresql", 4, 5)]
)
def test_a_range_leaves_what_its_partitions_leave_one_by_one(kind, seed, days, request, tmp_path):
    rng, url = random.Random(seed), fresh_url(kind, request, tmp_path)
    batched, alone = Folder(tmp_path / "shop", url), Folder(tmp_path / "shop", url)
    alone.store = qp.open_store(url, schema="singly")
    batched.store = qp.open_store(url, schema="batched")
    batched.write(shop(days, rng.choice(["block", "quarantine"])))
    faults = ["negative", "unusual", "another day's key", "a key is gone", "new column", "closed"]
    outcomes = []
    for turn, changed in enumerate((range(days), rng.sample(range(days), days // 2))):
        for day in changed:
            batched.write(deliveries(rng, day, [*faults, *(["too large", "ragged"] if turn or day > days - 4 else [])]))
        now, flags = NOW + timedelta(turn), {"allow_stale": rng.random() < 0.5}
        ours = everything(batched, batched.build(now=now, limits=UNTIMED, **flags))
        theirs = everything(alone, alone.build(now=now, limits=ALONE, **flags))
        for part, expected in theirs.items():
            assert lines(ours[part]) == lines(expected), part
        outcomes += [result.outcome for result in ours["results"].values()]
    assert outcomes.count("published") > days


def statements(caplog, work):
    caplog.clear()
    with caplog.at_level(logging.DEBUG, "quality_pipeline.sql"):
        work()
    return list(caplog.messages)


@pytest.mark.parametrize(
    ("limits", "commits"),
    [(UNTIMED, 1), (replace(UNTIMED, steps=3), 2), (replace(UNTIMED, rows=1), 2), (replace(UNTIMED, file_bytes=1), 4)],
)
def test_a_range_takes_as_many_commits_as_its_limits_ask_for(tmp_path, caplog, limits, commits):
    folder = Folder(tmp_path).write(simple(4))
    assert statements(caplog, lambda: folder.build(limits=limits)).count("COMMIT") == commits
    assert len(folder.rows("t")) == 4


@pytest.mark.parametrize("steps", ["partitions", "tables"])
def test_further_steps_add_no_session_and_no_statement_on_the_records(tmp_path, caplog, steps):
    def cost(count):
        chain = {f"t{n}.sql": f"SELECT * FROM t{n - 1}" if n else "SELECT 1 AS n" for n in range(count)}
        folder = Folder(tmp_path / str(count)).write(simple(count) if steps == "partitions" else chain)
        run = "\n".join(statements(caplog, lambda: folder.build(limits=UNTIMED)))
        return [run.count(text) for text in ("current_database()", "_quality_state", "_quality_history")]

    assert all(few := cost(2)) and cost(5) == few


def test_a_finding_has_a_query_over_the_published_input(tmp_path):
    files = {"a.sql": "SELECT -1 AS n", "b.sql": "SELECT * FROM a", "b.yml": "columns: {n: {min: 0}}"}
    folder = Folder(tmp_path).write(files)
    sql = folder.build(limits=UNTIMED)["b"].check("n_min").sql
    assert len(query(folder.url, sql)) == 1


def test_a_bad_day_holds_back_only_itself_and_what_reads_it(tmp_path, caplog):
    folder = Folder(tmp_path).write(simple(3) | {"2024-01-02.csv": "day,n\n2024-01-02,-1\n"})
    folder.write({"u.sql": "SELECT * FROM t", "u.yml": daily(3) + "}\ncolumns: {day: {type: date}}"})
    _, tables = folder.json("build")
    assert [(table["outcome"], table["reason"]) for table in tables if table["outcome"] != "published"] == [
        ("rejected", "never built"),
        ("blocked", "t[2024-01-02] was rejected"),
    ]
    assert [day.day for day, _ in folder.rows("u")] == [1, 3]


def one_after_another(runner, folder):
    """The outcome of each partition of `t`, as it is built."""
    project = load_project(folder.path)
    table = project.table("t")
    requests = [Request(project, table, window.key) for window in table.contract.partitions.complete(NOW)]
    return (runner.build(request, requests[at + 1 :]).result.outcome for at, request in enumerate(requests))


def test_an_interrupted_range_keeps_whole_batches_and_goes_on_from_there(folder):
    class Interrupting(Observer):
        def started(self, label):
            if label == "t[2024-01-04]":
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(
            one_after_another(Runner(folder.store, Interrupting(), replace(UNTIMED, steps=2)), folder.write(simple(4)))
        )
    assert [day.day for day, _ in folder.rows("t")] == [1, 2]
    assert list(folder.outcomes().values()) == ["unchanged", "unchanged", "published", "published"]


@pytest.mark.slow
def test_an_outside_client_gets_its_turn_during_a_range(tmp_path):
    class Slow(Observer):
        def started(self, label):
            time.sleep(0.15)

    folder = Folder(tmp_path).write(simple(150))
    with keeping_open():
        outcomes = one_after_another(Runner(folder.store, Slow()), folder)
        next(outcomes)
        client = subprocess.Popen([sys.executable, "-c", CLIENT, folder.store.path, "60"])
        got_in = any(client.poll() == 0 for _ in outcomes)
    assert client.wait() == 0 and got_in


def test_a_file_that_changes_before_the_commit_fails_alone(folder):
    class Overwriting(Observer):
        def audited(self, attempt):
            if attempt.request.key == "2024-01-02":
                file = folder.path / "2024-01-02.csv"
                file.write_text(file.read_text() + "2024-01-02,2\n")

    outcomes = list(one_after_another(Runner(folder.store, Overwriting(), UNTIMED), folder.write(simple(3))))
    assert outcomes == ["published", "crashed", "published"]
    assert [day.day for day, _ in folder.rows("t")] == [1, 3]


def test_a_batch_does_not_wait_for_a_table_that_another_run_is_writing(folder):
    project = load_project(folder.write({f"{name}.sql": "SELECT 1 AS n" for name in "abc"}).path)
    first, *following = (Request(project, project.table(name)) for name in "abc")
    runner = Runner(folder.store, limits=UNTIMED)
    with folder.store.lock("c"):
        building = threading.Thread(target=runner.build, args=(first, following), daemon=True)
        building.start()
        building.join(60)
        assert folder.store.tables() == ["a", "b"]
