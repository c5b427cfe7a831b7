"""What stops a cascade, and the copying of a large source file."""

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from quality_pipeline.gate.recording import LARGE_ROWS

pytestmark = pytest.mark.integration


@pytest.fixture
def large(folder):
    return folder.write({"t.yml": "source: t.parquet", "total.sql": "select sum(n) as n from t"})


def write(folder, numbers):
    duckdb.sql(f"copy (select unnest({numbers}) as n) to '{folder.path / 't.parquet'}'")


def test_only_other_rows_reach_the_next_table(large):
    outcomes = []
    for numbers in ([1, 2], [2, 1], [1, 3], [1, 2, 3]):
        write(large, numbers)
        outcomes.append(large.outcomes()["total"])
        assert large.rows("total") == [(sum(numbers),)]
    assert outcomes == ["published", "unchanged", "published", "published"]
    large.build("t", force=True)
    assert large.outcomes()["total"] == "unchanged"


@pytest.mark.parametrize(
    ("contract", "copied", "rows"),
    [
        ("{n: {type: integer}}", True, [(1,), (2,)]),
        ("{N: {}}", False, [(1,), (2,)]),
        ("{n: {type: float}}", False, [(1.0,), (2.0,)]),
        ("{n: {min: {value: 2, on_failure: quarantine}}}", False, [(2,)]),
    ],
)
def test_a_file_is_copied_only_if_the_audit_changes_nothing_in_it(large, contract, copied, rows):
    large.write({"t.yml": f"source: t.parquet\nmax_quarantined: 1\ncolumns: {contract}"})
    write(large, f"[1] || repeat([2], {LARGE_ROWS})")
    large.build()
    assert ((large.store.folder / "t.parquet").read_bytes() == (large.path / "t.parquet").read_bytes()) == copied
    assert large.store.table("t").sql("select distinct n from t order by n").values.tolist() == [*map(list, rows)]


def test_a_damaged_page_that_no_rule_reads_is_not_published(large):
    file = large.path / "t.parquet"
    pq.write_table(pa.table({"n": range(LARGE_ROWS), "m": range(LARGE_ROWS)}), file, row_group_size=100_000)
    start = pq.read_metadata(file).row_group(1).column(1).dictionary_page_offset
    damaged = bytearray(file.read_bytes())
    damaged[start : start + 40] = b"\xff" * 40
    file.write_bytes(damaged)
    assert not large.build()["t"].ok and large.store.tables() == []
