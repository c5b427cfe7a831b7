"""The main job on real input: a year of an online shop's invoice lines (Chen, 2015; CC BY 4.0)."""

from decimal import Decimal

import pytest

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
