"""What every store guarantees, shown through the gate on each real engine."""

import threading
from dataclasses import replace
from datetime import date
from decimal import Decimal

import pandas as pd
import pytest

import quality_pipeline as qp
from quality_pipeline.stores.records import FORMAT
from quality_pipeline.stores.store import Change

pytestmark = pytest.mark.integration

ITEMS = """
    source: items.csv
    max_quarantined: 50%
    columns:
      id: {type: integer, required: true, unique: true}
      price:
        type: decimal(6,2)
        min: {value: 0, on_failure: quarantine}
"""


def frames(folder, expression):
    return folder.write({"assets.py": f"@qp.table\ndef t():\n    return {expression}\n"})


def test_publish_then_reject_keeps_the_last_good_version(on_store):
    on_store.write({"items.yml": ITEMS, "items.csv": "id,price\n1,2.50\n2,3\n"})
    on_store.write({"total.sql": "select sum(price)::double as total from items"})
    assert on_store.outcomes() == {"items": "published", "total": "published"}

    on_store.write({"items.csv": "id,price\n1,9\n1,9\n"})
    assert on_store.outcomes() == {"items": "rejected", "total": "blocked"}
    assert on_store.rows("items") == [(1, 2.5), (2, 3.0)]
    assert on_store.rows("total") == [(5.5,)]
    assert on_store.store.tables() == ["items", "total"]


def test_a_rejected_first_version_makes_no_table(on_store):
    on_store.write({"items.yml": ITEMS, "items.csv": "id,price\n,1\n"})
    assert on_store.outcomes() == {"items": "rejected"}
    assert on_store.store.tables() == []


def test_quarantine_holds_the_original_values_and_is_replaced_with_its_table(on_store):
    on_store.write({"items.yml": ITEMS, "items.csv": "id,price\n1,2.50\n002,-3.0\n"})
    result = on_store.build()["items"]
    assert (result.outcome, result.rows, result.quarantined) == ("published", 2, 1)
    assert on_store.rows("items") == [(1, 2.5)]
    assert on_store.rows("items_quarantine") == [("002", "-3.0", "price_min")]

    on_store.write({"items.csv": "id,price\n1,2.50\n"})
    assert on_store.outcomes() == {"items": "published"}
    assert "items_quarantine" not in on_store.store.tables() or on_store.rows("items_quarantine") == []


def test_round_trip_gives_the_same_values_and_dtypes(on_store, tmp_path):
    frame = pd.DataFrame(
        {
            "Id": pd.array([2**63 - 1, -(2**63), None, 0], "Int64"),
            "ratio": [0.1, 1e-300, None, float("inf")],
            "flag": pd.array([True, False, None, True], "boolean"),
            'odd "name", ü': pd.array(['a,"b"\r\nc', "", None, " NA "], pd.StringDtype(na_value=float("nan"))),
            "at": pd.to_datetime(["2024-02-29 23:59:59.999999", "1900-01-01", None, "2024-01-01"], format="ISO8601"),
            "zoned": pd.to_datetime(["2024-10-27 00:30Z", "2024-10-27 01:30Z", None, "1970-01-01 00:00Z"]),
            "long": [Decimal("12345678901234567890.123456789"), Decimal("-0.000000001"), None, Decimal(0)],
            "order": pd.array([0, 1, 2, 3], "Int64"),
        }
    )
    extra = {"short": [Decimal("0.07"), Decimal("-1.15"), None, Decimal("99.99")], "day": [date(2024, 1, 2)] * 4}
    frame.assign(**extra).to_pickle(tmp_path / "frame.pickle")
    assert frames(on_store, f"pd.read_pickle({str(tmp_path / 'frame.pickle')!r})").outcomes() == {"t": "published"}

    expected = frame.assign(short=[0.07, -1.15, None, 99.99], day=pd.Timestamp("2024-01-02"))
    expected = expected.astype({"at": "datetime64[us]", "zoned": "datetime64[us, UTC]", "day": "datetime64[us]"})
    pd.testing.assert_frame_equal(
        on_store.store.read("t").sort_values("order", ignore_index=True), expected, check_exact=True
    )


@pytest.mark.parametrize(
    "second",
    [
        {"b": ["y"], "a": [2]},
        {"a": [2], "b": ["y"], "c": [0.5]},
        {"a": [50.49], "b": [True]},
        {"b": ["y"]},
    ],
    ids=["reordered", "added", "retyped", "dropped"],
)
def test_a_new_version_may_have_other_columns(on_store, second):
    frames(on_store, "pd.DataFrame({'a': [1], 'b': ['x']})").build()
    assert frames(on_store, f"pd.DataFrame({second})").outcomes() == {"t": "published"}
    assert on_store.store.read("t").to_dict("list") == second


def test_all_null_columns_take_the_contracts_types(on_store):
    frames(on_store, "pd.DataFrame({'n': [None, None], 's': [float('nan')] * 2, 'free': [None, None]})")
    on_store.write({"t.yml": "columns: {n: {type: integer}, s: {type: string}, free: {}}"})
    assert on_store.outcomes() == {"t": "published"}
    read = on_store.store.read("t")
    assert read.dtypes.astype(str).to_dict() == {"n": "Int64", "s": "str", "free": "str"}
    assert len(read) == 2 and read.isna().all(axis=None)


def test_an_empty_frame_is_rejected_unless_the_contract_allows_it(on_store):
    frames(on_store, "pd.DataFrame({'n': [1]})").build()
    assert frames(on_store, "pd.DataFrame({'n': []})").outcomes() == {"t": "rejected"}
    assert on_store.rows("t") == [(1,)]

    on_store.write({"t.yml": "columns: {n: {type: integer}}\nchecks: [{rows: {min: 0}}]"})
    assert on_store.outcomes() == {"t": "published"}
    assert on_store.store.read("t").dtypes.astype(str).to_dict() == {"n": "Int64"}
    assert on_store.rows("t") == []


def test_a_second_run_changes_nothing(on_store):
    on_store.write({"items.yml": ITEMS, "items.csv": "id,price\n1,2\n2,-1\n", "copy.sql": "select * from items"})
    on_store.build()

    def everything():
        with on_store.store.session(read_only=True) as session:
            records = session.states("items"), session.states("copy"), session.history()
        return records, {table: on_store.rows(table) for table in on_store.store.tables()}

    before = everything()
    assert on_store.outcomes() == {"items": "unchanged", "copy": "unchanged"}
    assert everything() == before
    assert {row.format for row in before[0][2]} == {FORMAT}


def test_checks_see_the_candidate_and_the_published_parents(on_store):
    on_store.write(
        {
            "items.yml": ITEMS,
            "items.csv": "id,price\n1,2\n",
            "sales.yml": "source: sales.csv\ncolumns: {Item: {type: integer, references: items.id}}",
            "sales.csv": "Item,paid\n1,2\n1,3\n7,2\n",
            "checks/paid_in_full.sql": "select item from sales s join items on ID = s.ITEM where paid::int <> price",
        }
    )
    sales = on_store.build()["sales"]
    assert {check.name: check.failed_rows for check in sales.failures} == {"Item_references": 1, "paid_in_full": 1}


def test_a_column_without_a_name_gets_the_same_one(on_store):
    on_store.write({"one.sql": "select 1 as n", "t.sql": "select (select max(n) from one), n + 1 from one"}).build()
    assert on_store.store.read("t").to_dict("list") == {"(SELECT MAX(n) FROM one)": [1], "(n + 1)": [2]}


def test_a_table_of_someone_else_is_replaced_only_when_adopted(on_store):
    frames(on_store, "pd.DataFrame({'n': [1]})").build()
    with on_store.store.lock("t"), on_store.store.session() as session:
        session.commit(Change(states=[replace(session.states("t")[None], version=None, attempt=None)]))

    refused = frames(on_store, "pd.DataFrame({'n': [2]})").build()["t"]
    assert refused.outcome == "crashed" and "--adopt" in refused.error
    assert on_store.rows("t") == [(1,)]
    assert on_store.outcomes(adopt=True) == {"t": "published"}
    assert on_store.rows("t") == [(2,)]


def test_a_dropped_table_is_built_again(on_store):
    on_store.write({"items.yml": ITEMS, "items.csv": "id,price\n1,2\n", "copy.sql": "select * from items"}).build()
    on_store.store.drop("items")
    assert on_store.outcomes("copy") == {"copy": "blocked"}
    assert on_store.outcomes() == {"items": "published", "copy": "unchanged"}


def test_a_second_writer_waits_and_says_for_what(on_store):
    frames(on_store, "pd.DataFrame({'n': [1]})").build()
    holding, done = threading.Event(), threading.Event()

    def hold():
        with qp.open_store(on_store.url).lock("t"):
            holding.set()
            done.wait(60)

    holder = threading.Thread(target=hold)
    holder.start()
    try:
        assert holding.wait(60)
        on_store.store = qp.open_store(on_store.url, wait=0.2)
        refused = on_store.build()["t"]
    finally:
        done.set()
        holder.join()
    assert refused.outcome == "crashed" and "waiting 0.2 s" in refused.error and " t " in refused.error
    assert on_store.outcomes() == {"t": "published"}


DAYS = """
    source: days/{partition}.csv
    timezone: Europe/Amsterdam
    partitions: {every: day, column: at, start: 2024-03-30, end: 2024-04-01, if_absent: empty}
    max_quarantined: 50%
    extra_columns: keep
    columns:
      id: {type: integer, unique: true, min: {value: 0, on_failure: quarantine}}
      at: {type: timestamptz}
"""


def test_a_rerun_replaces_its_partition_and_its_quarantine_and_no_other(on_store):
    on_store.write(
        {
            "events.yml": DAYS,
            "days/2024-03-30.csv": "id,at\n1,2024-03-29T23:00:00Z\n-1,2024-03-30T12:00:00Z\n",
            "days/2024-03-31.csv": "id,at\n2,2024-03-31T21:59:59Z\n-2,2024-03-31T12:00:00Z\n",
            "counted.sql": "select count(*) as n from events",
        }
    )
    assert set(on_store.outcomes().values()) == {"published"}
    on_store.write({"days/2024-03-31.csv": "note,at,id\nnew,2024-03-31T10:00:00Z,3\nnew,2024-03-31T11:00:00Z,4\n"})
    assert on_store.outcomes() == {
        "events[2024-03-30]": "unchanged",
        "events[2024-03-31]": "published",
        "events[2024-04-01]": "unchanged",
        "counted": "published",
    }
    assert [(row[0], row[2]) for row in on_store.rows("events")] == [(1, None), (3, "new"), (4, "new")]
    assert on_store.store.read("events_quarantine")[["id", "_partition"]].values.tolist() == [["-1", "2024-03-30"]]
    assert on_store.rows("counted") == [(3,)]


def test_unique_also_looks_at_the_other_partitions(on_store):
    on_store.write(
        {
            "events.yml": DAYS,
            "days/2024-03-30.csv": "id,at\n1,2024-03-30T12:00:00Z\n",
            "days/2024-03-31.csv": "id,at\n1,2024-03-31T12:00:00Z\n2,2024-03-31T12:00:00Z\n",
        }
    )
    assert on_store.build()["events[2024-03-31]"].check("id_unique").failed_rows == 1
    assert on_store.outcomes(partition="2024-03-30", force=True) == {"events[2024-03-30]": "published"}
