import json
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import quality_pipeline as qp
from quality_pipeline.cli.main import main

pytestmark = pytest.mark.integration


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def profiled(path, *options):
    """The profile and its columns by name, once the suggested contract has passed the same rows without a warning."""
    result = run("profile", path, "--suggest", "--format", "json", *options)
    assert result.exit_code == 0, result.output
    found = json.loads(result.stdout)
    contract = qp.Contract(**yaml.load(found["contract"], yaml.BaseLoader))
    audited = qp.validate(path, contract)
    assert [check for check in audited.checks if check.status != "passed"] == []
    assert audited.rows == found["rows"]
    return found, {column["name"]: column for column in found["columns"]}


def of_text(folder, text, *options):
    (folder / "t.csv").write_text(text)
    return profiled(folder / "t.csv", *options)


def of_column(folder, name, values, *options):
    return of_text(folder, f"{name},other\n" + "".join(f'"{value}",x\n' for value in values), *options)[1][name]


@pytest.mark.parametrize(
    ("name", "values", "kind", "detail"),
    [
        ("n", [*range(3000), "2.5"], "float", "2999.0"),
        ("n", [*range(3000), "x"], "string", "1 of 3,001 values is not a number"),
        ("n", ["7", "007"], "string", "leading zeros"),
        ("customer_id", ["17850.0", "13047.0"], "integer", "17850"),
        ("invoice_no", ["536365", "536366"], "string", ""),
        ("price", ["5", "6"], "decimal(18,2)", ""),
        ("n", ["12345678901234567890123"], "string", ""),
        ("n", ["12345678901234.567"], "decimal(38,3)", "12345678901234.567"),
        ("n", ["1,234", "5,678"], "string", "decimal or a thousands mark"),
        ("n", ["1,234", "5,678,000"], "integer", "5678000"),
        ("n", ["1,234", "5,5"], "float", "1.234"),
        ("n", ["1.234,5", "7"], "float", "1234.5"),
        ("n", ["1 234,5", "7"], "float", "1234.5"),
        ("n", ["1", "NA", "3"], "integer", "'missing': 1"),
        ("n", ["$5.00", "12 kg"], "string", "unit or currency"),
        ("n", ["$1,200.50", "($5.00)"], "decimal(18,2)", "'min': '-5.00'"),
        ("n", ["12%", "3 %", "7"], "integer", "'unit': '%'"),
        ("d", ["2024-01-01T10:00:00.123456789Z", "2024-01-02T10:00:00Z"], "timestamptz", "10:00:00.123456+00"),
        ("d", ["13/01/2024 10:00:00.1234567"], "timestamp", "keeps six"),
        ("order_id", ["1", "2", "Total"], "string", "'Total'"),
        ("n", ["", ""], None, ""),
        ("d", ["03/04/2024", "05/06/2024"], "string", "tells day from month"),
        ("d", ["03/04/2024", "13/06/2024"], "date", "2024-04-03"),
        ("d", ["03/04/2024 1:05 PM", "6/13/2024 11:00 AM"], "timestamp", "2024-03-04 13:05:00"),
        ("d", ["13/04/2024", "04/13/2024"], "string", "no one date format"),
        ("d", ["3 May 2024", "4 Jan 2024"], "date", "2024-05-03"),
        ("d", ["2024-01-01T10:00:00+01:00"], "timestamptz", "2024-01-01 09:00:00"),
        ("d", ["2024-01-01 00:00:00"], "timestamp", ""),
        ("order_date", ["20240131"], "date", "2024-01-31"),
        ("b", ["Yes", "no"], "boolean", ""),
        ("country", ["NO", "NO"], "string", ""),
    ],
)
def test_types(tmp_path, name, values, kind, detail):
    column = of_column(tmp_path, name, values)
    assert column["type"] == kind
    assert detail in str(column)


def test_a_setting_settles_what_the_column_does_not(tmp_path):
    assert of_column(tmp_path, "n", ["1,234"], "--read", "thousands=,")["max"] == "1234"


def test_one_columns_marks_and_gaps_never_change_another(tmp_path):
    found, columns = of_text(tmp_path, 'a,b,c,country\n"1.000,5",1.234,NA,NA\n"2,5",2.500,1,NL\n')
    assert [column["type"] for column in columns.values()] == ["float", "string", "string", "string"]
    assert (found["read"], columns["country"]["missing"]) == ({"decimal": ",", "thousands": "."}, 0)


def test_measures(tmp_path):
    column = of_column(tmp_path, "n", [1, 1, "1", 2, 4, "", "", ""])
    assert (column["missing_share"], column["distinct"], column["min"], column["max"]) == (0.375, 3, "1", "4")
    assert column["top"][0] == {"value": "1", "rows": 3}
    assert column["histogram"] == {"low": "1", "high": "4", "counts": [3, 1, 0, 1]}


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ('Sales, "2024\n\nshop;total\na;1,5\nb;2,5\n', ["shop", "total"], 2),
        ("Report,,\nMade:,today,\n,,\nshop,n,m\na,1,2\n", ["shop", "n", "m"], 1),
        (",a,b\nx,y,z\nu,v,w\n", ["column_1", "a", "b"], 2),
        ("country,2020,2021\nAruba,n/a,n/a\nChad,1,2\n", ["country", "2020", "2021"], 2),
        ("name\tnote\na\tx, y, z\nb\tu, v, w\n", ["name", "note"], 2),
        ("name\nAda\nBo\n", ["name"], 2),
        ("a,b\n", ["a", "b"], 0),
        ('"x: #1",null,yes,"two\nlines"\nq,r,s,t\n', ["x: #1", "null", "yes", "two\nlines"], 1),
    ],
)
def test_the_header_is_found_without_names(tmp_path, text, names, rows):
    found, columns = of_text(tmp_path, text)
    assert (list(columns), found["rows"]) == (names, rows)


def test_a_file_without_a_header_is_refused(tmp_path):
    (tmp_path / "t.csv").write_text("1,ada@example.com,30\n2,bo@example.com,41\n")
    result = run("profile", tmp_path / "t.csv")
    assert (result.exit_code, "no header" in result.stderr, "ada" in result.output) == (2, True, False)


@pytest.mark.parametrize("options", [(), ("--suggest",), ("--suggest", "--format", "json")])
def test_personal_values_are_never_shown(tmp_path, options):
    rows = "Zelda,write to zz@example.com,04/05/1987,77123,4111111111111111,red\n" * 12
    (tmp_path / "t.csv").write_text("name,remark,DateOfBirth,salary,x,colour\n" + rows)
    output = run("profile", tmp_path / "t.csv", *options).output
    assert "red" in output
    assert [value for value in ("Zelda", "zz@", "1987", "77123", "4111") if value in output] == []


def test_what_only_describes_today_never_blocks(tmp_path):
    found, _ = of_text(tmp_path, "n,state\n" + "".join(f"{n},{'ab'[n % 2]}\n" for n in range(40)))
    (tmp_path / "t.yml").write_text(found["contract"])
    (tmp_path / "t.csv").write_text("n,state\n-1,c\n-1,\n9000,a\n")
    result = qp.validate(tmp_path / "t.csv", tmp_path / "t.yml")
    assert result.ok
    assert {check.name for check in result.checks if check.status == "warned"} == {
        "n_min",
        "state_required",
        "state_allowed",
    }


def test_typed_files_keep_their_types(tmp_path):
    table = {"digits": ["1", "2"], "d": [Decimal("1.50"), None], "f": [float("inf"), float("nan")], "l": [[1], []]}
    pq.write_table(pa.table(table), tmp_path / "t.parquet")
    _, columns = profiled(tmp_path / "t.parquet")
    assert [(c["type"], c["missing"]) for c in columns.values()] == [
        ("string", 0),
        ("decimal(3,2)", 1),
        ("float", 1),
        (None, 0),
    ]


def test_a_workbooks_sheet_is_named_by_table(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["remarks"])
    sheet = book.create_sheet("Sales")
    for row in (["Sales in 2024"], [], ["shop", "total"], ["a", 1.5]):
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    assert "Choose from: Sheet, Sales" in run("profile", tmp_path / "t.xlsx").stderr
    assert profiled(tmp_path / "t.xlsx", "--table", "Sales")[1]["total"]["type"] == "float"


CELLS = [
    "1",
    "-0",
    "01",
    "1.5",
    "1,5",
    "1.234",
    "1,234",
    "1e400",
    "inf",
    "NaN",
    "NA",
    "-",
    "",
    "2024-01-31",
    "1/2/2024",
]


@pytest.mark.slow
@settings(max_examples=100)
@given(st.lists(st.tuples(*[st.sampled_from(CELLS)] * 2), min_size=1, max_size=3), st.sampled_from(",;\t"))
def test_a_suggestion_always_passes_its_own_rows(tmp_path, rows, separator):
    lines = [separator.join(f'"{cell}"' for cell in ("x", *row)) for row in [("a", "b"), *rows]]
    assert of_text(tmp_path, "\n".join(lines))[0]["rows"] == len(rows)


@pytest.mark.parametrize(
    ("text", "read", "names", "rows"),
    [
        ("id,item,n\n1,a,2\n2,b,3\n,Total,5\n\nSource: us\n", {"footer_rows": 2}, ["id", "item", "n"], 2),
        ("name,weight\n,kg\nAnn,60\nBo,70\n", {"header_rows": 2}, ["name", "weight kg"], 2),
        ("T\n,A,,B,\nx,lo,hi,lo,hi\nq,1,2,3,4\n", {"header_rows": 2}, ["x", "A lo", "A hi", "B lo", "B hi"], 1),
        ('id,item\n1,"3\\" wide, steel"\n', {"escape": "backslash"}, ["id", "item"], 1),
        ("day;a;b\n2024-01-01;3\n2024-01-02;4\n2024-01-03;5;6\n", {"short_rows": "pad"}, ["day", "a", "b"], 3),
        ("name,weight\n\n,kg\nAnn,60\nBo,70\n", {"header_rows": 3}, ["name", "weight kg"], 2),
        ("item,n\npen,2\nPrinted shirt,\n", {}, ["item", "n"], 2),
        ("id,unit,n\na,EUR,2\nb,EUR,3\nTotal,EUR,5\n", {"footer_rows": 1}, ["id", "unit", "n"], 2),
        ("id,note,note\n1,a,b\n", {}, ["id", "note", "note_2"], 1),
    ],
)
def test_settings_that_a_file_shows_are_suggested(tmp_path, text, read, names, rows):
    found, columns = of_text(tmp_path, text)
    assert (found["read"], list(columns), found["rows"]) == (read, names, rows)


def test_a_file_that_is_cut_off_is_not_padded(tmp_path):
    (tmp_path / "t.csv").write_text("id,a,b\n1,x,2\n2,y,3\n3,z")
    assert "line 4: expected 3 cells" in run("profile", tmp_path / "t.csv").stderr


def test_a_documents_one_array_is_suggested(tmp_path):
    (tmp_path / "t.json").write_text('{"count": 2, "data": {"items": [{"id": 1}, {"id": 2}]}}')
    assert profiled(tmp_path / "t.json")[0]["read"] == {"records": "data.items"}


def test_ids_that_a_spreadsheet_cut_short_are_stopped(tmp_path):
    (path := tmp_path / "t.csv").write_text("ean,n\n4.00638E+12,1\n40063813,2\n")
    (tmp_path / "t.yml").write_text(run("profile", path, "--suggest").stdout)
    assert [(c.name, c.failed_rows) for c in qp.validate(path, tmp_path / "t.yml").failures] == [("ean_pattern", 1)]


def test_a_sheet_of_notes_is_no_table(tmp_path):
    book = openpyxl.Workbook()
    for row in (["These figures are from the tills."], [], [2024], [None, "Ask the shop"]):
        book.active.append(row)
    sheet = book.create_sheet("Sales")
    for row in (["shop", "total"], ["a", 1.5]):
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    found, _ = profiled(tmp_path / "t.xlsx")
    assert (found["read"], "`Sheet` holds notes" in found["contract"]) == ({"sheet": "Sales"}, True)


def test_typed_values_that_a_contracts_types_cannot_hold_are_not_changed_in_silence(tmp_path):
    wide = pa.array([Decimal("1" * 20 + "." + "1" * 23)], pa.decimal256(76, 38))
    pq.write_table(pa.table({"wide": wide, "at": pa.array([1], pa.timestamp("ns", "UTC"))}), tmp_path / "t.parquet")
    _, columns = profiled(tmp_path / "t.parquet")
    assert (columns["wide"]["type"], "keeps six" in columns["at"]["note"]) == ("string", True)
