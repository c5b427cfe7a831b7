"""The main job on real input: a year of an online shop's invoice lines (Chen, 2015; CC BY 4.0)."""

import json
import shutil
from decimal import Decimal

import pandas as pd
import pytest

from quality_pipeline_tests.gate.test_versions import command

pytestmark = pytest.mark.integration

COLUMNS = """
columns:
  InvoiceNo: {type: string, required: true}
  StockCode: {type: string, required: true}
  Description: {type: string}
  Quantity: {type: integer, required: true, above: {value: 0, on_failure: quarantine}}
  InvoiceDate: {type: timestamp, required: true}
  UnitPrice:
    type: decimal(10,3)
    above: {value: 0, on_failure: quarantine}
  CustomerID: {type: integer}
  Country: {type: string, required: true}
"""
DAILY = """
timezone: Europe/London
partitions: {every: day, column: InvoiceDate, start: 2010-12-01, end: 2011-12-09, if_absent: empty}
"""
TOTAL = "select count(*) as lines, sum(quantity * unitprice) as worth from sales"


def counts(tables):
    sales = [table for table in tables if table["table"] == "sales"]
    return sum(table["rows"] for table in sales), sum(table["quarantined"] for table in sales)


@pytest.mark.slow
def test_the_whole_year_as_one_table(on_store, shared_data):
    on_store.write({"sales.yml": f"source: {shared_data}/online-retail/*.csv{COLUMNS}", "total.sql": TOTAL})
    code, tables = on_store.json("build")
    assert (code, counts(tables)) == (0, (541_909, 11_805))
    assert on_store.rows("total") == [(530_104, Decimal("10666684.544"))]
    assert len(on_store.store.read("sales_quarantine")) == 11_805


@pytest.mark.slow
def test_the_year_as_daily_partitions(folder, shared_data):
    contract = f"source: {shared_data}/online-retail/{{partition}}.csv{DAILY}{COLUMNS}"
    code, tables = folder.write({"sales.yml": contract, "total.sql": TOTAL}).json("build")
    assert (code, len(tables), tables[-1]["outcome"]) == (1, 374 + 1, "blocked")
    rejected = [table["partition"] for table in tables if table["outcome"] == "rejected"]
    assert rejected == ["2010-12-22", "2011-01-28", "2011-08-31"]

    code, tables = folder.write({"sales.yml": contract + "max_quarantined: 100%"}).json("build")
    assert (code, counts(tables)) == (0, (541_909, 11_805))
    assert folder.rows("total") == [(530_104, Decimal("10666684.544"))]
    assert len(folder.store.read("sales_quarantine")) == 11_805
    assert {table["outcome"] for table in folder.json("build")[1]} == {"unchanged"}


@pytest.mark.slow
def test_a_day_with_prices_in_pence_is_seen_and_rolled_back(folder, shared_data):
    day, tables = "2011-03-15", ("sales", "sales_quarantine", "daily", "total")
    shutil.copytree(shared_data / "online-retail", folder.path / "data", copy_function=shutil.copyfile)
    files = {
        "sales.yml": f"source: data/{{partition}}.csv{DAILY}{COLUMNS}max_quarantined: 100%",
        "daily.sql": "select invoicedate::date as day, sum(quantity * unitprice) as worth from sales group by 1",
        "daily.yml": DAILY.replace("InvoiceDate", "day").replace(", if_absent: empty", ""),
        "total.sql": TOTAL,
    }
    assert folder.write(files).json("build")[0] == 0
    before = {table: folder.store.read(table) for table in tables}

    def assert_as_before():
        for table in tables:
            pd.testing.assert_frame_equal(folder.store.read(table), before[table])

    lines = pd.read_csv(file := folder.path / "data" / f"{day}.csv", dtype=str, keep_default_na=False)
    lines.assign(UnitPrice=[Decimal(price) * 100 for price in lines["UnitPrice"]]).to_csv(file, index=False)
    sold = int((before["sales"]["InvoiceDate"].dt.strftime("%Y-%m-%d") == day).sum())
    planned = [table for table in folder.json("plan")[1] if table["outcome"] == "published"]
    assert [table["table"] for table in planned] == ["sales", "daily", "total"]
    assert (planned[0]["diff"]["added"], planned[0]["diff"]["removed"]) == (sold, sold)

    assert folder.json("build")[0] == 0 and folder.rows("total") != [(530_104, Decimal("10666684.544"))]
    [diff] = json.loads(command(folder, "diff", "sales", "--format", "json").stdout)["tables"]
    assert (diff["added"], diff["removed"]) == (sold, sold)

    assert command(folder, "rollback", "sales", "--reason", "prices came in pence").exit_code == 0
    assert_as_before()
    assert {table["outcome"] for table in folder.json("build")[1]} == {"unchanged"}
    assert_as_before()
