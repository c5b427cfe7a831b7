"""The checksum of rows tells different rows apart, and is the same for the same rows wherever they are read."""

from decimal import Decimal

from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.stores.urls import open_store
from quality_pipeline_tests.stores.test_round_trip import publish

HALVES = [0, 1, -1, 2**32, 2**32 + 1, -(2**32)]
WIDE = [*HALVES, 2**64, 2**64 + 1, -(2**64), -(2**64) - 1, -2, 2**60 * (2**64 + 1), (2**60 + 1) * (2**64 + 1)]
# Values that a careless hash takes for equal, as DuckDB's text for them. Each type also gets a NULL.
VALUES = {
    "BIGINT": [*HALVES, 2**63 - 1, -(2**63)],
    "DECIMAL(4,2)": ["0", "0.01", "-0.01", "1", "10"],
    "DECIMAL(9,2)": ["0", "0.01", "-0.01", "1", "10"],
    "DECIMAL(18,2)": [format(Decimal(f"{number}e-2"), "f") for number in HALVES],
    "DECIMAL(19,2)": [format(Decimal(f"{number}e-2"), "f") for number in HALVES],
    "DECIMAL(38,0)": WIDE,
    "DECIMAL(38,2)": [format(Decimal(f"{number}e-2"), "f") for number in WIDE],
    "DECIMAL(38,38)": [format(Decimal(f"{number}e-38"), "f") for number in WIDE],
    "DOUBLE": ["0", "-0.0", "NaN", "inf", "-inf", "0.3", "0.30000000000000004", "5e-324", "-5e-324"],
    "BOOLEAN": ["true", "false"],
    "VARCHAR": ["", " ", "NULL", "a", "A", "a ", "á", "a\u0301", "x" * 40, "x" * 41],
    "DATE": ["1970-01-01", "1969-12-31", "0001-01-01", "9999-12-31"],
    "TIMESTAMP": ["1970-01-01", "1970-01-01 00:00:00.000001", "1969-12-31 23:59:59.999999"],
    "TIMESTAMPTZ": ["1970-01-01 00:00:00Z", "2024-10-27 02:30:00+02", "2024-10-27 02:30:00+01"],
    "TIME": ["00:00:00", "00:00:00.000001", "12:00:00"],
    "INTERVAL": ["0 days", "1 month", "30 days", "720 hours", "1 millisecond"],
    "BLOB": ["", r"\x00", r"\x00\x00", "a"],
    "BIGINT[][]": ["[]", "[[]]", "[NULL]", "[[NULL]]", "[[1, 2]]", "[[2, 1]]", "[[1], [2]]", "[[1, NULL, 2]]"],
    "VARCHAR[]": ["[NULL]", "['NULL']", "['']", "[]", "['a, b']", "[a, b]"],
    "DOUBLE[]": ["[0.0]", "[-0.0]", "[NaN]", "[NULL]"],
    "DECIMAL(38,2)[]": ["[0]", "[-0.01]"],
    "TIMESTAMPTZ[]": ["[]", "[NULL]", "['2024-01-01 00:00:00Z']", "['2024-01-01 00:00:00.000001Z']"],
    "STRUCT(a BIGINT, b BIGINT)": ["{a: NULL, b: NULL}", "{a: 1, b: NULL}", "{a: NULL, b: 1}", "{a: 0, b: 0}"],
    "MAP(VARCHAR, BIGINT)": ["{}", "{a=NULL}", "{a=1, b=2}", "{a=2, b=1}"],
}
ZONES = ("Europe/Amsterdam", "Asia/Kolkata")


def types_kept_by(url):
    return [kind for kind in VALUES if not (url.startswith("sc:") and kind in ("TIME", "INTERVAL"))]


def table_of(kinds, local):
    """Row `n` has each type's value number `n`, or NULL after its last."""
    lists = (", ".join(local.dialect.text(str(value)) for value in VALUES[kind]) for kind in kinds)
    columns = (
        f"CAST([{values}][n + 1] AS {kind}) AS c{i}" for i, (kind, values) in enumerate(zip(kinds, lists, strict=True))
    )
    return f"SELECT n, {', '.join(columns)} FROM range({len(WIDE) + 1}) AS r(n)"


def checksums(engine, rows, columns):
    """For each `n`, the checksum of each group of `columns`."""
    sums = (
        engine.dialect.checksum({f"t.{engine.dialect.name(name)}": rows.columns[name] for name in group})
        for group in columns
    )
    found = engine.fetch(f"SELECT n, {', '.join(sums)} FROM {rows.sql} AS t GROUP BY n")
    return {n: [int(total) for total in totals] for n, *totals in found}


def test_values_differ_and_survive_the_store_in_any_time_zone(store_url):
    store, kinds = open_store(store_url), types_kept_by(store_url)
    columns = [[f"c{i}"] for i in range(len(kinds))]
    with store.session(ZONES[0]) as session, DuckDB(ZONES[0]) as local:
        query = table_of(kinds, local)
        staged = checksums(session.engine, session.engine.bring(local, local.relation(f"({query})")), columns)
    publish(store, query, zone=ZONES[0])
    with store.session(ZONES[1], read_only=True) as session:
        stored = checksums(session.engine, session.require("things"), columns)
    for i, kind in enumerate(kinds):
        assert [staged[n][i] for n in sorted(staged)] == [stored[n][i] for n in sorted(stored)], kind
        merged = kind == "DOUBLE" and store_url.startswith("sqlite")  # which stores -0.0 as 0.0
        assert len({totals[i] for totals in staged.values()}) == len(VALUES[kind]) + 1 - merged, kind


def test_rows_differ_in_any_order_and_their_checksums_add_up(store_url):
    tables = [
        [(0, 0)],
        [(0, 0), (0, 0)],
        [(0, 0), (0, 0), (0, 0)],
        [(0, None)],
        [(None, 0)],
        [(None, None)],
        [(1, 2)],
        [(2, 1)],
        [(1, 1)],
        [(2, 2)],
        [(1, 2), (3, 4)],
        [(1, 4), (3, 2)],
        [(3, 4), (1, 2)],
    ]
    with open_store(store_url).session() as session, DuckDB() as local:
        engine, literal = session.engine, local.dialect.literal
        values = (f"({n}, {literal(a)}, {literal(b)})" for n, rows in enumerate(tables) for a, b in rows)
        rows = engine.bring(local, local.relation(f"(FROM (VALUES {', '.join(values)}) AS v(n, a, b))"))
        totals = {n: total for n, (total,) in checksums(engine, rows, [["a", "b"]]).items()}
        whole = engine.dialect.checksum({name: rows.columns[name] for name in "ab"})
        assert engine.fetch(f"SELECT {whole} FROM {rows.sql} AS t") == [(sum(totals.values()),)]
        assert engine.fetch(f"SELECT {whole} FROM {rows.sql} AS t WHERE n < 0") == [(None,)]
    assert totals.pop(len(tables) - 1) == totals[len(tables) - 3]
    assert len(set(totals.values())) == len(totals)
