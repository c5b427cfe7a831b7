"""What is read back equals what was published, and a partition replaces only itself."""

from datetime import UTC, datetime

import pytest

from quality_pipeline.contracts.partitions import Partitions
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.stores.records import HistoryRow, State, Version
from quality_pipeline.stores.store import Change, PartitionRange, Slice, Write
from quality_pipeline.stores.urls import open_store

pytestmark = pytest.mark.integration

AWKWARD = r"""
SELECT * FROM (VALUES
  (1, '', 'NaN'::DOUBLE, 0.10::DECIMAL(12,2), 1234567890123456789012345678.0123456789::DECIMAL(38,10), TRUE,
   DATE '0001-01-01', TIMESTAMP '2024-01-31 12:00:00.000001', TIMESTAMPTZ '2024-10-27 02:30:00+02'),
  (2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
  (3, '007', 'inf', -9999999999.99, 0.1, FALSE, '9999-12-31', '1899-12-31', '1890-10-27 02:30:00.5+01'),
  (4, 'a,"b"' || chr(10) || '\N é😀', 0.1::DOUBLE + 0.2::DOUBLE, 5, 1e21, TRUE,
   '2024-02-29', '2024-01-31', '2024-01-31'),
  (9223372036854775807, '\.', -5e-324, 0, 0.0000000001, TRUE, '2024-02-29', '2024-01-31', '2024-01-31'),
  (-9223372036854775807, ' ', '-inf', 0, -12345678901234.5, TRUE, '2024-02-29', '2024-01-31', '2024-01-31')
) AS v(id, "Some ""Text"" 100%", ratio, price, long, flag, day, local, instant)
"""


def publish(store, query, table="things", zone=None, part=None, quarantine=None):
    """Publish the rows of a DuckDB query, as the partition `part` = (Partitions, key) if that is given."""
    with store.lock(table), store.session(zone) as session, DuckDB(zone) as local:
        engine, piece = session.engine, None
        rows, aside = (sql and engine.bring(local, local.relation(f"({sql})")) for sql in (query, quarantine))
        if part:
            layout, key = part
            piece = Slice(key, layout.column, *layout.window(key).bounds(rows.columns[layout.column], zone))
        state = State(table=table, version=Version(layout=part[0].layout if part else None))
        set_aside = Write(f"{table}_quarantine", aside, piece and Slice(piece.key, "_partition", piece.key))
        session.commit(Change([Write(table, rows, piece), set_aside], [state]))


def content(engine, relation):
    return dict(relation.columns), spelt(row.values() for row in engine.stream(relation).read_all().to_pylist())


def spelt(rows):
    """Rows in a form in which NaN equals NaN."""
    return sorted(repr([_utc(value) for value in row]) for row in rows)


def _utc(value):
    return value.astimezone(UTC) if getattr(value, "tzinfo", None) else value


@pytest.mark.parametrize(
    "query", [AWKWARD, f"{AWKWARD} WHERE FALSE", "SELECT NULL::VARCHAR AS alone"], ids=["all", "none", "null"]
)
def test_values_and_types_come_back(store_url, query):
    store = open_store(store_url)
    publish(store, query, zone="Europe/Amsterdam")
    with store.session(read_only=True) as session, DuckDB("Europe/Amsterdam") as local:
        assert content(session.engine, session.require("THINGS")) == content(local, local.relation(f"({query})"))


@pytest.mark.parametrize("kind", ["DATE", "TIMESTAMP", "TIMESTAMPTZ"])
def test_a_partition_replaces_only_itself(store_url, kind):
    store, zone = open_store(store_url), "Pacific/Auckland"
    days = Partitions("day", "At", zone, datetime(2024, 1, 1, tzinfo=UTC))
    for number, day in enumerate(["2024-01-05", "2024-01-06", "2024-01-07", "2024-01-06"]):
        moments = f"(VALUES ('{day}'), ('{day} 23:59:59.9')) AS v(m)"
        publish(store, f'SELECT {number} AS n, m::{kind} AS "At" FROM {moments}', zone=zone, part=(days, day))
    assert sorted(store.read("things").n) == [0, 0, 2, 2, 3, 3]
    with store.session(zone, read_only=True) as session:
        assert (
            session.engine.count(
                session.table("things", PartitionRange(["2024-01-06"], "At", days.window("2024-01-06"))).where("n = 3")
            )
            == 2
        )


def test_history_comes_back(store_url):
    row = HistoryRow(
        1, "t", None, datetime(2024, 1, 31, 1, 2, 3, 4, UTC), "rejected", "check", "it's \\", "failed", 2, 0.1
    )
    with open_store(store_url).session("Asia/Tokyo") as session:
        session.commit(Change(history=[row]))
        assert session.history("T") == [row]
