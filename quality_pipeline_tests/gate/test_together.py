"""No publish leaves a reader with a broken reference, and tables that belong together are committed together."""

import threading
from concurrent.futures import ThreadPoolExecutor

import dagster as dg
import pytest

import quality_pipeline as qp
from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.orchestration.daemon import Daemon
from quality_pipeline_tests.stores.fixtures import fresh_url
from quality_pipeline_tests.stores.outsiders import query

pytestmark = pytest.mark.integration

SHOP = {
    "customers.yml": "source: customers.csv\ncolumns: {id: {type: integer, unique: true}}",
    "orders.yml": "source: orders.csv\ncolumns: {n: {type: integer, min: 0}, "
    "buyer: {type: integer, references: customers.id}}",
}
DAYS = "source: '{partition}.csv'\ntimezone: UTC\n"
DAYS += "partitions: {every: day, column: d, start: 2024-01-01, end: 2024-01-03}\n"


def shop(customers, buyers, n=1):
    return {
        "customers.csv": "id\n" + "".join(f"{each}\n" for each in customers),
        "orders.csv": "n,buyer\n" + "".join(f"{n},{each}\n" for each in buyers),
    }


def day(number, *ids):
    return {f"2024-01-0{number}.csv": "id,d\n" + "".join(f"{each},2024-01-0{number}\n" for each in ids)}


def seen(folder):
    return [row[0] for row in folder.rows("customers")], [row[1] for row in folder.rows("orders")]


def test_a_parent_that_loses_a_key_is_committed_with_its_child_or_not_at_all(on_store):
    on_store.write(SHOP | shop([1, 2], [1, 2])).build()
    results = on_store.write(shop([1, 3], [1, 2])).build()
    (check,) = results["customers"].failures
    assert "1 published rows of orders" in check.message and check.sample == [{"id": 2}]
    assert [result.outcome for result in results.values()] == ["rejected", "blocked"]
    assert seen(on_store) == ([1, 2], [1, 2])
    assert set(on_store.write(shop([1, 3], [1, 3])).outcomes().values()) == {"published"}
    assert seen(on_store) == ([1, 3], [1, 3])
    assert set(on_store.outcomes().values()) == {"unchanged"}


@pytest.fixture
def built(folder):
    folder.write(SHOP | shop([1, 2, 9], [1, 2])).build()
    return folder


def test_a_parent_whose_child_is_not_in_the_run_is_rejected(built):
    assert built.write(shop([1], [1])).outcomes("customers") == {"customers": "rejected"}
    assert built.json("build")[0] == 0 and seen(built) == ([1], [1])


def test_a_parent_that_orphans_nothing_is_published_whatever_becomes_of_its_child(built):
    assert built.write(shop([1, 2, 3], [3], n=-1)).outcomes() == {"customers": "published", "orders": "rejected"}


@pytest.mark.parametrize(("on_failure", "buyers"), [("warn", [1, 2]), ("quarantine", [1])])
def test_a_child_that_warns_or_quarantines_lets_its_parent_through(built, on_failure, buyers):
    built.edit(
        "orders.yml", "customers.id}}", f"{{value: customers.id, on_failure: {on_failure}}}}}}}\nmax_quarantined: 1"
    )
    assert all(result.ok for result in built.write(shop([1], [1, 2])).build().values())
    assert seen(built) == ([1], buyers)


def test_orphans_from_before_are_not_blamed_on_the_parent(folder):
    folder.write(SHOP | shop([1, 9], [1, 2])).edit("orders.yml", ", references: customers.id", "")
    folder.build()
    assert folder.write(SHOP | shop([1], [1, 2])).outcomes() == {"customers": "published", "orders": "rejected"}


CONFIGURED = """
    import dagster as dg

    class Shift(dg.Config):
        by: int = 0

    @qp.table
    def orders(raw, config: Shift, context):
        return raw.assign(buyer=raw.buyer + config.by)
"""


def definitions(path, url):
    everything = dg.Definitions(jobs=[dg.define_asset_job("everything")])
    return dg.Definitions.merge(qp.load_pipeline(path, url), everything).resolve_job_def("everything")


@pytest.mark.parametrize("way", ["command", "in process", pytest.param("multiprocess", marks=pytest.mark.slow)])
def test_the_child_brings_its_inputs_and_configuration(folder, way, request):
    raw = "source: orders.csv\ncolumns: {n: {type: integer}, buyer: {type: integer}}"
    folder.write(SHOP | shop([1], [1]) | {"raw.yml": raw, "assets.py": CONFIGURED})
    folder.edit("orders.yml", "source: orders.csv\n", "")
    assert folder.cli("build").exit_code == 0
    folder.write(shop([7], [2]) | {"config.yml": "ops: {orders: {config: {by: 5}}}"})
    config = {"ops": {"orders": {"config": {"by": 5}}}}
    if way == "command":
        code, tables = folder.json("build", "--config", str(folder.path / "config.yml"))
        assert code == 0 and {table["outcome"] for table in tables} == {"published"}
    elif way == "in process":
        run = definitions(folder.path, folder.url).execute_in_process(run_config=config)
        outcomes = [
            run.asset_materializations_for_node(name)[0].metadata["outcome"] for name in ("customers", "orders")
        ]
        assert [outcome.value for outcome in outcomes] == ["published"] * 2
    else:
        job = dg.build_reconstructable_job(
            __name__, "definitions", (str(folder.path), folder.url), None, str(request.config.rootpath)
        )
        with dg.instance_for_test() as instance, dg.execute_job(job, instance, run_config=config) as run:
            assert run.success
    assert seen(folder) == ([7], [7])


def test_a_partitioned_child_is_mended_where_its_orphans_are(folder):
    contract = DAYS + "columns: {id: {type: integer, references: customers.id}, d: {type: date}}"
    folder.write({"visits.yml": contract, "customers.yml": SHOP["customers.yml"]} | shop([1, 2], []))
    folder.write(day(1, 1) | day(2, 2) | day(3, 1)).build()
    assert folder.write(shop([1, 3], []) | day(2, 3)).cli("build").exit_code == 0
    assert [row[0] for row in folder.rows("visits")] == [1, 1, 3]


def test_a_partition_cannot_orphan_a_later_one_of_its_own_table(folder):
    contract = DAYS + "columns: {id: {type: integer}, d: {type: date}, up: {type: integer, references: t.id}}"
    files = {f"2024-01-0{n}.csv": f"id,d,up\n{n},2024-01-0{n},{n - 1 or ''}\n" for n in (1, 2, 3)}
    folder.write({"t.yml": contract} | files).build()
    assert folder.write({"2024-01-01.csv": "id,d,up\n9,2024-01-01,\n"}).outcomes()["t[2024-01-01]"] == "rejected"
    assert [row[0] for row in folder.rows("t")] == [1, 2, 3]


@pytest.mark.parametrize("only", [None, "2024-01-02"])
def test_days_that_exchange_a_unique_key_commit_together(on_store, only):
    on_store.write({"t.yml": DAYS + "columns: {id: {type: integer, unique: true}, d: {type: date}}"})
    on_store.write(day(1, 1) | day(2, 2) | day(3, 3)).build()
    assert set(on_store.write(day(1, 2) | day(2, 3) | day(3, 1)).outcomes(partition=only).values()) == {"published"}
    assert [(row[0], row[1].day) for row in on_store.rows("t")] == [(1, 3), (2, 1), (3, 2)]


def test_a_key_that_both_days_still_have_is_rejected(folder):
    folder.write({"t.yml": DAYS + "columns: {id: {type: integer, unique: true}, d: {type: date}}"})
    folder.write(day(1, 1) | day(2, 2) | day(3, 3)).build()
    assert list(folder.write(day(1, 2) | day(2, 2, 4)).outcomes().values()) == ["rejected", "published", "unchanged"]
    assert [row[0] for row in folder.rows("t")] == [1, 2, 3, 4]


PAIR = {"a.sql": "select 1 as n", "b.sql": "select 1 as n", "b.yml": "columns: {n: {max: 5}}"}


@pytest.mark.parametrize(
    ("files", "arguments"),
    [
        ({"a.yml": "publish_with: [b]"}, ["--select", "a"]),
        ({"a.yml": "publish_with: [b]"}, ["--select", "b"]),
        ({}, ["--together"]),
    ],
)
def test_bound_tables_are_committed_together_or_not_at_all(folder, files, arguments):
    folder.write(PAIR | files).build()
    code, tables = folder.write({"a.sql": "select 2 as n", "b.sql": "select 9 as n"}).json("build", *arguments)
    assert code == 1 and {t["table"]: t["outcome"] for t in tables} == {"a": "blocked", "b": "rejected"}
    assert folder.rows("a") == folder.rows("b") == [(1,)]
    assert folder.write({"b.sql": "select 2 as n"}).cli("build", *arguments).exit_code == 0
    assert folder.rows("a") == folder.rows("b") == [(2,)]


def test_tables_of_one_commit_keep_their_own_time_zones(on_store):
    zones = {"a": "Asia/Tokyo", "b": "America/New_York"}
    for name, zone in zones.items():
        contract = f"source: t.csv\ntimezone: {zone}\npublish_with: [a]\ncolumns: {{noon: {{type: timestamptz}}}}"
        on_store.write({f"{name}.yml": contract, "t.csv": "noon\n2024-01-01 12:00\n"})
    on_store.write(
        {"c.sql": "select hour(noon) as h from a", "c.yml": "timezone: Europe/Paris\npublish_with: [b]"}
    ).build()
    assert [on_store.rows(name)[0][0].hour for name in zones] == [3, 17] and on_store.rows("c") == [(4,)]


def test_publish_with_names_tables_of_the_pipeline(folder):
    with pytest.raises(qp.QualityPipelineError, match="no table `c`"):
        folder.write(PAIR | {"a.yml": "publish_with: [c]"}).build()


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_reader_never_sees_an_orphan_while_every_key_is_replaced(kind, request, tmp_path):
    folder, stop = Folder(tmp_path / "pipeline", fresh_url(kind, request, tmp_path)), threading.Event()
    folder.write(SHOP | shop(range(500), range(500))).build()

    def watch():
        found = []
        while not stop.is_set():
            found += query(folder.url, "SELECT count(*), count(id) FROM orders LEFT JOIN customers ON id = buyer")
        return found

    with ThreadPoolExecutor() as pool:
        reads = pool.submit(watch)
        try:
            for start in (500, 1000, 1500):
                keys = range(start, start + 500)
                assert set(folder.write(shop(keys, keys)).outcomes().values()) == {"published"}
        finally:
            stop.set()
    assert set(reads.result()) == {(500, 500)}


def test_runs_with_overlapping_groups_do_not_deadlock(on_store):
    on_store.write(
        {f"{name}.sql": "select 1 as n" for name in "abc"}
        | {"a.yml": "publish_with: [b]", "c.yml": "publish_with: [b]"}
    )

    def build(name):
        return [Folder(on_store.path, on_store.url).build(name, force=True)[name].ok for _ in range(2)]

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(build, "ac")) == [[True, True]] * 2


def test_the_sensor_tries_a_parent_again_when_its_childs_file_arrives(tmp_path, monkeypatch):
    monkeypatch.setenv("QUALITY_PIPELINE_QUIET_SECONDS", "0")
    folder = Folder(tmp_path).write(SHOP | shop([1], [1]))
    folder.build()
    with dg.DagsterInstance.ephemeral() as instance:
        daemon = Daemon(folder, instance)
        for file, success in (("customers.csv", False), ("orders.csv", True)):
            folder.write({file: shop([2], [2])[file]})
            assert daemon.launch(*daemon.sense()).success == success and daemon.sense() == []
    assert seen(folder) == ([2], [2])
