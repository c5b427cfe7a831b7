"""Public data sets give their known answers."""

import csv
import json

import pyarrow.parquet as pq
import pytest

import quality_pipeline as qp

pytestmark = pytest.mark.integration


def counts(result):
    return {check.name: check.failed_rows for check in result.checks if check.status != "passed"}


def retail(price, *checks, **keys):
    columns = {
        "InvoiceNo": {"pattern": "C?[0-9]{6}"},
        "StockCode": {},
        "Description": {"required": True},
        "Quantity": {"type": "integer", "above": 0},
        "InvoiceDate": {"type": "timestamp"},
        "UnitPrice": {"type": price, "min": 0, "above": 0},
        "CustomerID": {"type": "integer", "required": True},
        "Country": {},
    }
    return qp.Contract(columns=columns, checks=checks, **keys)


@pytest.mark.slow
def test_online_retail(shared_data):
    files = shared_data / "online-retail" / "*.csv"
    result = qp.validate(files, retail("float", {"name": "line", "unique": ["InvoiceNo", "StockCode"]}))
    assert result.rows == 541_909
    assert counts(result) == {
        "InvoiceNo_pattern": 3,
        "Description_required": 1_454,
        "Quantity_above": 10_624,
        "UnitPrice_min": 2,
        "UnitPrice_above": 2_517,
        "CustomerID_required": 135_080,
        "line": 20_378,
    }
    assert counts(qp.validate(files, retail("decimal(10,2)")))["UnitPrice_type"] == 4
    names = list(retail("float").columns)
    copies = qp.Contract(checks=[{"unique": names, "keep": "first", "on_failure": "quarantine"}])
    assert qp.validate(files, copies).quarantined == 5_268


def test_online_retail_sales(shared_data):
    worth = {"name": "worth", "metric": "sum(Quantity * UnitPrice)", "min": "10666684.544", "max": "10666684.544"}
    columns = {"Quantity": {"type": "integer", "above": 0}, "UnitPrice": {"type": "decimal(10,3)", "above": 0}}
    sales = qp.Contract(columns=columns, checks=[worth], on_failure="quarantine", extra_columns="keep")
    result = qp.validate(shared_data / "online-retail" / "*.csv", sales)
    assert (result.rows - result.quarantined, result.quarantined, result.ok) == (530_104, 11_805, True)


@pytest.mark.slow
def test_online_retail_days_over_the_ceiling(shared_data):
    columns = {"Quantity": {"type": "integer", "above": 0}, "UnitPrice": {"type": "float", "above": 0}}
    sales = qp.Contract(columns=columns, on_failure="quarantine", extra_columns="keep")
    days = sorted((shared_data / "online-retail").glob("*.csv"))
    assert len(days) == 305
    assert [day.stem for day in days if not qp.validate(day, sales).ok] == ["2010-12-22", "2011-01-28", "2011-08-31"]


def test_csv_spectrum(shared_data, read):
    files = sorted((shared_data / "csv-spectrum").glob("*.csv"))
    assert len(files) == 11
    for path in files:
        rows = [{name: cell or "" for name, cell in row.items() if name != "_qp_line"} for row in read(path, [])]
        assert rows == json.loads(path.with_suffix(".json").read_bytes()), path.name


def test_parquet_testing(shared_data, read):
    folder = shared_data / "parquet-testing"
    sizes = {path: pq.read_metadata(path).num_rows for path in folder.glob("*.parquet")}
    assert len(sizes) == 14
    assert {path: qp.validate(path, qp.Contract()).rows for path in sizes} == sizes
    for name in ("delta_encoding_optional_column", "delta_encoding_required_column"):
        rows = [
            ["" if cell is None else str(cell) for cell in row.values()][:-1]
            for row in read(folder / f"{name}.parquet")
        ]
        assert rows == list(csv.reader((folder / f"{name}_expect.csv").read_text("utf-8").splitlines()))[1:]


@pytest.mark.parametrize(
    ("name", "number", "header", "rows", "columns"),
    [
        ("btw2025_strukturdaten.csv", "Fläche am 31.12.2023 (km²)", 10, 316, 52),
        ("btw25_rws_bst2.csv", "Ungültig", 12, 714, 16),
    ],
)
def test_german_elections(shared_data, read, name, number, header, rows, columns):
    path, declared = shared_data / "german-elections" / name, {"land": {}, number: {"type": "float", "min": 0}}
    found = read(path, declared)
    assert (found[0].pop("_qp_line") - 1, len(found), len(found[0])) == (header, rows, columns)
    assert qp.validate(path, qp.Contract(columns=declared)).ok
