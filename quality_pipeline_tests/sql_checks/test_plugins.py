"""Connectors and outputs that users wrote."""

import itertools
import sqlite3
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

import quality_pipeline as qp
from quality_pipeline.sql_checks.statement import only_query
from quality_pipeline_tests.folders import Folder


class Connector:
    """Connects when it is made, and so works in this thread alone."""

    def __init__(self):
        self.connection, self.seen = sqlite3.connect(":memory:"), []
        self.connection.executescript("CREATE TABLE t (n); INSERT INTO t VALUES (1), (2), (3)")

    def __enter__(self):
        self.seen.append("enter")
        return self

    def __exit__(self, *exception):
        self.seen.append("exit")
        self.connection.close()

    def execute_query(self, sql):
        self.seen.append(sql)
        try:
            return self.connection.execute(sql).fetchall()
        except sqlite3.Error:
            return None


class Recorder:
    def __init__(self):
        self.calls = []

    def log(self, test_name, test_result, code):
        self.calls.append(("log", test_name, test_result, code))

    def error(self, test_name, test_result, code):
        self.calls.append(("error", test_name, test_result, code))


def run(tmp_path, files, connector, outputs=(), **options):
    return qp.run_sql_checks(Folder(tmp_path).write(files).path, connector, outputs, **options)


def giving(rows):
    return nullcontext(SimpleNamespace(execute_query=lambda sql: rows()))


def test_every_output_hears_of_every_check(tmp_path):
    passes, fails, broken, writes = "SELECT 1 WHERE 0;\n-- ok\n", "SELECT n FROM t", "SELECT x FROM t", "DELETE FROM t"
    connector, outputs = Connector(), [Recorder(), Recorder()]
    files = {"a.sql": passes, "b.sql": fails, "c.sql": writes, "sub/d.sql": broken}
    result = run(tmp_path, files, connector, outputs, max_rows=2)
    assert connector.seen == ["enter", passes, fails, broken, "exit"]
    assert outputs[0].calls == outputs[1].calls
    assert outputs[0].calls == [
        ("log", "a.sql", None, None),
        ("log", "a.sql", [], passes),
        ("log", "b.sql", None, None),
        ("error", "b.sql", [(1,), (2,)], fails),
        ("log", "c.sql", None, None),
        ("error", "c.sql", [("A check is one SELECT and only reads, but this starts with `DELETE`.",)], writes),
        ("log", "sub/d.sql", None, None),
        ("error", "sub/d.sql", [("The connector returned None, which means that the query failed.",)], broken),
    ]
    assert [check.status for check in result.checks] == ["passed", "failed", "error", "error"]
    assert outputs[0].calls[3][2].result.failed_rows == 3
    with pytest.raises(qp.DataQualityError, match="b.sql returns 3 rows"):
        result.raise_for_failures()


def test_the_default_output_puts_failures_on_standard_error(tmp_path, capsys):
    run(tmp_path, {"a.sql": "SELECT 1 WHERE 0", "b.sql": "SELECT n * 111 FROM t"}, Connector(), None)
    out, err = capsys.readouterr()
    assert out.split() == ["running", "a.sql", "passed", "a.sql", "running", "b.sql"]
    assert all(part in err for part in ("b.sql returns 3 rows", "SELECT n * 111 FROM t", "333"))


def test_a_broken_output_silences_no_other(tmp_path):
    heard = Recorder()
    with pytest.raises(AttributeError):
        run(tmp_path, {"a.sql": "SELECT n FROM t"}, Connector(), [object(), heard])
    assert [call[0] for call in heard.calls] == ["log", "error"]


@pytest.mark.integration
def test_rows_of_any_shape(tmp_path):
    import pandas as pd

    shapes = [
        (lambda: iter([]), "passed", []),
        (lambda: iter([{"a": 1}]), "failed", [{"a": 1}]),
        (lambda: ["text"], "failed", [{"column1": "text"}]),
        (lambda: pd.DataFrame({"a": []}), "passed", []),
        (lambda: pd.DataFrame({"a": [1]}), "failed", [{"a": 1}]),
        (lambda: False, "error", []),
        (lambda: (1 / 0 for _ in "x"), "error", []),
    ]
    for rows, status, sample in shapes:
        (check,) = run(tmp_path, {"a.sql": "SELECT 1"}, giving(rows)).checks
        assert (check.status, check.sample) == (status, sample)


def test_a_plugin_is_stopped_at_the_time_limit(tmp_path):
    endless = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r) SELECT n FROM r WHERE n < 0"
    for connector in (Connector(), giving(itertools.count)):
        (check,) = run(tmp_path, {"a.sql": endless}, connector, timeout=0.01).checks
        assert check.message.startswith("Stopped at the time limit of 0.01 s")


def test_a_share_is_of_the_named_table(tmp_path):
    query = "SELECT n FROM t, sqlite_master WHERE n = 1"
    files = {"a.sql": f"-- tolerance: 34%\n-- table: t\n{query}", "b.sql": f"-- tolerance: 34%\n{query}"}
    assert [check.status for check in run(tmp_path, files, Connector()).checks] == ["passed", "error"]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT $$a; 'delete$$, $x$;$x$, E'\\';'",
        "SELECT [it's], `a;b` FROM t",
        "SELECT replace(a, 'into', ''), (insert(a, 1, 1, 'x')), t.into, (\"update\"), (update) AS into FROM t",
        "((SELECT 1)) UNION (SELECT 2)",
        "SELECT 'a'",
        "SELECT /*+ BROADCAST(t) */ 1 FROM t FETCH FIRST 1 ROWS ONLY",
    ],
)
def test_quoted_words_are_not_statements(sql):
    assert only_query(f"/* a; b */ {sql} ; -- it's;\n", None) == sql
