"""`plan` foresees a build and changes nothing; `--defer` reads the default schema and never writes it."""

import json
import logging
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import pytest
from click.testing import CliRunner

import quality_pipeline as qp
from quality_pipeline.cli.main import main
from quality_pipeline.reports.plan import MOST_CHARACTERS
from quality_pipeline_tests.folders import Folder

SHOP = {
    "customers.csv": "id,email\n1,ann@x.org\n2,bob@x.org\n",
    "customers.yml": "source: customers.csv\ncolumns: {id: {type: integer, unique: true}, email: {sensitive: true}}",
    "orders.csv": "id,customer,amount\n1,1,5\n2,2,7\n",
    "orders.yml": """
        source: orders.csv
        columns:
          id: {type: integer, unique: true}
          customer: {type: integer, references: customers.id}
          amount: {type: integer, min: 0}
    """,
    "total.sql": "SELECT sum(amount) AS amount FROM orders",
}


def by_label(tables):
    return {table["table"] + (f"[{table['partition']}]" if table["partition"] else ""): table for table in tables}


def verdicts(code, tables):
    return code, [
        (t["table"], t["partition"], t["outcome"], t["rows"], [c["status"] for c in t["checks"]]) for t in tables
    ]


def counts(table):
    return tuple(table["diff"][name] for name in ("added", "removed", "changed", "columns"))


def records(store):
    with store.session(read_only=True) as session:
        return [session.tables(), Counter(session.history()), *map(session.states, session.tables())]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts}


def days(count):
    keys = [date(2024, 1, 1) + timedelta(days=number) for number in range(count)]
    split = f"timezone: UTC\npartitions: {{every: day, column: day, start: 2024-01-01, end: {keys[-1]}}}\n"
    return {f"{key}.csv": f"day,id,n\n{key},{number},1\n" for number, key in enumerate(keys)} | {
        "visits.yml": split
        + 'source: "{partition}.csv"\ncolumns: {day: {type: date}, id: {unique: true}, n: {type: integer}}',
        "total.sql": "SELECT sum(n) AS n FROM visits",
    }


def test_a_plan_is_the_build_with_diffs_and_leaves_no_trace(on_store, tmp_path):
    on_store.write(SHOP | {"total.yml": "export: total.csv"})
    before = files(tmp_path)
    code, tables = on_store.json("plan")
    assert (code, [counts(table)[0] for table in tables]) == (0, [2, 2, 1])
    assert files(tmp_path) == before and (not on_store.store.exists() or not on_store.store.tables())

    on_store.build()
    on_store.write(
        {"customers.csv": "id,email\n1,anna@x.org\n3,cy@x.org\n", "orders.csv": "id,customer,amount\n1,1,50\n3,3,1\n"}
    )
    before = records(on_store.store)
    code, tables = on_store.json("plan")
    assert [counts(table) for table in tables] == [(1, 1, 1, {"email": 1}), (1, 1, 1, {"amount": 1}), (1, 1, 0, {})]
    assert tables[2]["diff"]["samples"]["added"] == [{"amount": 51}]
    assert tables[0]["downstream"] == ["orders", "total", "export/total_csv"]
    assert "x.org" not in json.dumps(tables) and records(on_store.store) == before
    assert verdicts(code, tables) == verdicts(*on_store.json("build", "--select", "customers,orders,total"))


@pytest.mark.parametrize(
    "edit",
    [("orders.csv", "2,2,7", "2,2,-7"), ("customers.csv", "2,bob", "3,bob"), ("total.sql", "(amount)", "(typo)")],
)
def test_failures_are_foreseen_and_not_recorded(folder, edit):
    folder.write(SHOP).build()
    folder.edit(*edit)
    before = records(folder.store)
    code, tables = folder.json("plan")
    assert code and records(folder.store) == before
    assert verdicts(code, tables) == verdicts(*folder.json("build"))
    assert all(any(counts(table)) for table in tables if table["outcome"] == "rejected")


@pytest.mark.slow
def test_partitions_see_each_other_and_the_published_ones(on_store):
    on_store.write(days(4)).build("visits", partition="2024-01-01")
    on_store.build("visits", partition="2024-01-02")
    on_store.edit("2024-01-02.csv", ",1,1", ",1,10")
    on_store.edit("2024-01-04.csv", ",3,1", ",2,1")
    code, tables = on_store.json("plan", "--allow-stale")
    found = by_label(tables)
    assert counts(found["visits[2024-01-01]"]) == (0, 0, 0, {}) and counts(found["visits[2024-01-02]"]) == (
        0,
        0,
        1,
        {"n": 1},
    )
    assert found["visits[2024-01-04]"]["outcome"] == "rejected"
    assert found["total"]["diff"]["samples"]["added"] == [{"n": 12}]
    assert verdicts(code, tables) == verdicts(*on_store.json("build", "--allow-stale"))


@pytest.mark.slow
def test_queries_do_not_grow_with_a_range_of_partitions(folder, caplog):
    folder.write(days(40))
    with caplog.at_level(logging.DEBUG, "quality_pipeline.sql"):
        code, tables = folder.json("plan")
    assert code == 0 and tables[-1]["diff"]["samples"]["added"] == [{"n": 40}]
    assert max(message.count("UNION ALL") for message in caplog.messages) < 20


def test_a_table_lock_does_not_hold_up_a_plan_and_resources_are_given(tmp_path):
    code = """
        from dagster_duckdb import DuckDBResource

        @qp.table
        def doubled(orders, context, duckdb: DuckDBResource):
            with duckdb.get_connection() as connection:
                return orders[["amount"]] * connection.execute("SELECT 2").fetchall()[0][0]
    """
    folder = Folder(tmp_path).write(SHOP)
    folder.build()
    folder.write({"assets.py": code})
    with ThreadPoolExecutor(1) as other:
        lock = folder.store.lock("doubled")
        other.submit(lock.__enter__).result()
        _, tables = folder.json("plan", "--wait", "0")
        other.submit(lock.__exit__, None, None, None).result()
    assert by_label(tables)["doubled"]["diff"]["samples"]["added"] == [{"amount": 10}, {"amount": 14}]


def test_markdown_and_html_keep_text_as_text(folder):
    nasty = "a|b` @all <img src=x>"
    folder.write(
        SHOP | {"notes.sql": "SELECT 1 AS id, 'old' AS note", "notes.yml": "columns: {id: {unique: true}}"}
    ).build()
    folder.edit("notes.sql", "old", nasty)
    folder.edit("orders.csv", "2,2,7", "2,2,-7")
    run = folder.cli("plan", "--format", "markdown")
    assert run.exit_code == 1
    assert "### Data plan: 1 would be rejected, 1 would be blocked, 1 would be published, 1 unchanged" in run.stdout
    assert "| `orders` | would be rejected | 1 changed | `total` |" in run.stdout
    assert "- **failed** `amount_min`: `1 of 2 rows" in run.stdout
    assert "| `1` | `note` | `old` | `` a\\|b` @all <img src=x> `` |" in run.stdout
    page = folder.cli("plan", "--format", "html").stdout
    assert "&lt;img src=x&gt;" in page and "<img src=x>" not in page and "would be rejected" in page
    assert "orders (would be rejected): 1 changed" in folder.cli("plan").stdout


@pytest.mark.slow
def test_markdown_is_bounded_and_starts_with_failures(folder):
    folder.write(SHOP).edit("orders.csv", "2,2,7", "2,2,-7")
    wide = f"SELECT {', '.join(f'repeat(range::VARCHAR, 50) AS c{n}' for n in range(12))} FROM range(9)"
    folder.write({f"wide_{number}.sql": wide for number in range(22)})
    text = folder.cli("plan", "--format", "markdown").stdout
    assert len(text) <= MOST_CHARACTERS + 1 and "more than fits" in text and "amount_min" in text


@pytest.mark.slow
def test_a_deferring_schema_reads_the_default_one_and_follows_it(on_store):
    on_store.write(SHOP).build()
    schema = f"{on_store.store.options.schema or ''}dev"
    dev, arguments = qp.open_store(on_store.url, schema=schema), ("--schema", schema, "--defer", "--select", "total")
    on_store.edit("total.sql", "sum(amount)", "sum(amount) + 100")
    before = records(on_store.store)

    _, (planned,) = on_store.json("plan", *arguments)
    assert planned["diff"]["samples"] == {"added": [{"amount": 112}], "removed": [{"amount": 12}], "changed": []}
    assert [on_store.json("build", *arguments)[1][0]["outcome"] for _ in range(2)] == ["published", "unchanged"]
    assert dev.tables() == ["total"] and dev.read("total").amount[0] == 112
    assert records(on_store.store) == before

    on_store.edit("orders.csv", "2,2,7", "2,2,8")
    on_store.build("orders")
    assert on_store.json("build", *arguments)[1][0]["outcome"] == "published"
    assert dev.read("total").amount[0] == 113

    on_store.edit("orders.csv", "2,2,8", "2,2,9")
    before = records(on_store.store)
    assert on_store.json("build", *arguments[:-1], "orders,total")[0] == 0
    assert dev.tables() == ["orders", "total"] and dev.read("total").amount[0] == 114
    assert records(on_store.store) == before


def test_defer_needs_a_schema(folder):
    run = folder.write(SHOP).cli("build", "--defer")
    assert run.exit_code == 2 and "--schema" in run.stderr


@pytest.mark.integration
def test_a_role_that_may_only_read_can_plan(postgres, postgres_url, tmp_path):
    role = postgres_url.rpartition("/")[2]
    Folder(tmp_path, postgres_url).write(SHOP).build()
    with postgres.connect(role) as connection:
        connection.execute(
            f"CREATE ROLE {role} LOGIN PASSWORD 'x'; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}"
        )
    folder = Folder(tmp_path, postgres.url(role, role, "x"))
    folder.edit("orders.csv", "2,2,7", "2,2,8")
    for arguments in ((), ("--schema", "absent", "--defer")):
        code, (orders,) = folder.json("plan", "--select", "orders", *arguments)
        assert (code, counts(orders)) == (0, (0, 0, 1, {"amount": 1}))


def test_a_code_location_defers_to_its_own_schema_and_a_plan_runs_none_of_its_assets(tmp_path, monkeypatch):
    url = f"parquet:///{tmp_path / 'store'}"
    Folder(tmp_path / "shop").write(SHOP)
    code = f"""
        import dagster as dg
        import quality_pipeline as qp

        @dg.asset(io_manager_key="quality_store")
        def copied(orders):
            return orders

        store = qp.StoreIOManager(url={url!r}, schema="live")
        defs = dg.Definitions.merge(qp.load_pipeline("shop", store=store), dg.Definitions([copied]))
    """
    Folder(tmp_path).write({"located.py": code, "workspace.yaml": "load_from: [python_file: located.py]"})
    monkeypatch.chdir(tmp_path)

    def outcomes(*arguments):
        run = CliRunner().invoke(main, [*arguments, "--format=json"], catch_exceptions=False)
        return {table["table"]: table["outcome"] for table in json.loads(run.stdout)["tables"]}

    assert outcomes("plan").keys() == {"customers", "orders", "total"} and not (tmp_path / "store").exists()
    outcomes("build", "--select=+orders")
    built = outcomes("build", "--schema=dev", "--defer", "--select=copied,total")
    assert built == {"copied": "published", "total": "published"}
    assert qp.open_store(url, schema="dev").tables() == ["copied", "total"]
    assert qp.open_store(url, schema="live").tables() == ["customers", "orders"]
