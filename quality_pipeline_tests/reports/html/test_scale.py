"""200 tables with a year of daily partitions. `-s` prints the times."""

import subprocess
import sys
import time
from datetime import UTC, datetime

import duckdb
import pytest

from quality_pipeline_tests.folders import Folder

pytestmark = [pytest.mark.slow, pytest.mark.integration]

TABLES = 200
CONTRACT = """
timezone: UTC
partitions: {every: day, column: day, start: 2024-01-01, end: 2024-12-30}
columns:
  day: {type: date, required: true}
  id: {type: integer, required: true, min: 1}
  amount: {type: float, min: {value: 0, tolerance: 50%}}
  note: {type: string, max_length: 20}
checks: [{name: usual_volume, steady: count(*)}]
"""


def a_year_of(folder):
    """One partition is built, and its records are copied to every table and day."""
    files = {"2024-01-01.csv": "day,id,amount,note\n2024-01-01,1,-2,\n2024-01-01,2,3,x\n"}
    folder.write(files | {"t000.yml": 'source: "{partition}.csv"' + CONTRACT})
    assert folder.build(partition="2024-01-01", now=datetime(2025, 1, 1, tzinfo=UTC))["t000[2024-01-01]"].ok
    with duckdb.connect(folder.path / "warehouse.duckdb") as connection:
        for n in range(1, TABLES):
            query = f"SELECT a.* FROM t{n // 3:03} AS a JOIN t{n // 5:03} AS b USING (id, day)"
            folder.write({f"t{n:03}.sql": query, f"t{n:03}.yml": CONTRACT})
            connection.execute(f"CREATE TABLE t{n:03} AS FROM t000")
        connection.execute(f"""
            CREATE TEMP TABLE grid AS
            SELECT printf('t%03d', n) AS t, d, (DATE '2024-01-01' + d::int)::text AS day
            FROM range({TABLES}) AS a(n), range(365) AS b(d);
            CREATE OR REPLACE TABLE _quality_state AS
            SELECT format, t AS table_name, if(partition_key = '', '', day) AS partition_key,
                   replace(replace(state, 't000', t), '2024-01-01', day) AS state
            FROM _quality_state, grid WHERE partition_key <> '' OR d = 0 ORDER BY d, t;
            CREATE OR REPLACE TABLE _quality_history AS
            SELECT h.* REPLACE (t AS table_name, day AS partition_key, audited_at + to_days(d::int) AS audited_at,
                                value * (400 + hash(t, d) % 99) / if(kind = 'missing_share', 999, 2) AS value)
            FROM _quality_history AS h, grid ORDER BY d, t
        """)
        return connection.execute("SELECT count(*) FROM _quality_history").fetchall()[0][0]


def test_a_year_of_200_tables_makes_a_small_page_that_opens(tmp_path, browser):
    history, file = a_year_of(Folder(tmp_path)), tmp_path / "report.html"
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "quality_pipeline.cli", "report", tmp_path, "--output", file], check=True)
    writing, page = time.perf_counter() - start, browser.new_page()
    start = time.perf_counter()
    page.goto(file.as_uri())
    opening = time.perf_counter() - start
    page.fill("#find", "t199")
    start = time.perf_counter()
    page.click(".sheet:visible > summary")
    page.wait_for_selector("canvas")
    table = time.perf_counter() - start
    print(f"{history:,} history rows; {file.stat().st_size:,} bytes; {writing=:.1f} {opening=:.2f} {table=:.2f}")
    assert page.locator(".sheet[open] .calendar i").count() == 365
    assert file.stat().st_size < 8_000_000
