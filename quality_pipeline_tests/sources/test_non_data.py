"""Rows around a table's data are never published as data, and data is never taken for such rows."""

import openpyxl
import pytest

import quality_pipeline as qp
from quality_pipeline.errors import SourceError

ORDERS = ["id", "item", "amount"]
BODY = "id,item,amount\n1,pen,10\n2,ink,20.5\n3,pad,30\n4,cap,40\n"


@pytest.fixture(params=["csv", "xlsx"])
def cells(request, read, tmp_path):
    """The cells of comma-separated text, read as it is or from a workbook."""

    def cells(text, columns=ORDERS, **options):
        path = tmp_path / f"t.{request.param}"
        if request.param == "csv":
            path.write_text(text)
        else:
            book = openpyxl.Workbook()
            for line in text.splitlines():
                book.active.append([cell or None for cell in line.split(",")])
            book.save(path)
        rows = read(path, columns, **options)
        return [{name: cell for name, cell in row.items() if not name.startswith("_qp")} for row in rows]

    return cells


@pytest.mark.parametrize(
    ("text", "columns", "header"),
    [
        ("Ann,5\nBob,-6\nname,qty\nZoe,8\n", ["name", "qty"], 3),
        ("1,pen,10\nid,item,amount\n", ORDERS, 2),
        ("Ann\nname\nZoe\n", ["name"], 2),
        ("7,pen,1\n\n" + BODY, ORDERS, 3),
    ],
)
def test_data_above_the_header_stops_the_read(cells, text, columns, header):
    with pytest.raises(SourceError, match=f"above the header.*read.header_row: {header}`"):
        cells(text, columns)
    assert len(cells(text, columns, header_row=header)) == len(text.splitlines()) - header


@pytest.mark.parametrize(
    "title", ["Orders,,", "Made:,today,", "Report,by,Ann", "1,2,3", "# 7,pen,1", "From,2024-01-31"]
)
def test_titles_are_passed_over(cells, title):
    assert cells(f"{title}\n{BODY}") == cells(BODY)


@pytest.mark.parametrize(
    ("footer", "rows"),
    [
        (",Total,100.5", 1),
        ("Grand total,,100.5\n,,\n", 1),
        (",,100.5\n", 1),
        ("-----\nFootnotes\n1 - as they were at the till\n", 3),
        ("\nSource: the shop\n* without tax\n", 2),
        (",Total,100.5\n,,\nPrices may change at any time,,\n", 2),
    ],
)
def test_totals_and_notes_stop_the_read_until_they_are_declared(cells, footer, rows):
    with pytest.raises(SourceError, match=rf"(line|row) [67]: .*`read.footer_rows: {rows}`"):
        cells(BODY + footer)
    assert cells(BODY + footer, footer_rows=rows) == cells(BODY)


def test_a_footer_may_be_counted_with_its_blank_rows_or_declared_as_data(cells):
    assert cells(BODY + "\n,Total,100.5\n", footer_rows=2) == cells(BODY)
    assert len(cells(BODY + ",Total,100.5\n", footer_rows=0)) == 5


def test_a_declared_footer_takes_neither_too_little_nor_data(cells):
    with pytest.raises(SourceError, match="footer_rows: 2"):
        cells(BODY + ",Total,100.5\nSource: the shop,,\n", footer_rows=1)
    with pytest.raises(SourceError, match="5: this looks like data"):
        cells(BODY, footer_rows=1)
    assert cells(BODY + "END,4,\n", footer_rows=1) == cells(BODY)


@pytest.mark.parametrize(
    "text",
    [
        BODY + "5,Total,7\n",
        BODY + ",,7\n",
        BODY + "5,,\n",
        "id,item,amount\n1,Men,3\n1,Total,3\n2,Men,4\n2,Total,10\n",
    ],
)
def test_data_that_resembles_a_footer_is_data(cells, text):
    assert len(cells(text)) == text.count("\n") - 1


def test_a_total_that_fails_a_type_is_the_audits_to_judge(tmp_path):
    (tmp_path / "t.csv").write_text(BODY + "Total,,100.5\n")
    check = qp.validate(tmp_path / "t.csv", qp.Contract(columns={"id": {"type": "integer"}})).check("id_type")
    assert (check.failed_rows, "read.footer_rows" in check.message) == (1, True)


@pytest.mark.parametrize("item", ["x" * 500, '"a\n' + "x" * 500 + '"'])
def test_a_footer_is_found_at_the_end_of_a_large_file(tmp_path, item):
    (path := tmp_path / "t.csv").write_text(
        "id,item,amount\n" + f"1,{item},2\n" * 9000 + ",Total,18000\n" + ",,\n" * 5000
    )
    with pytest.raises(SourceError, match=f"line {9002 + 9000 * item.count(chr(10))}: .*footer_rows: 1"):
        qp.validate(path, qp.Contract())
    assert qp.validate(path, qp.Contract(read={"footer_rows": 1})).rows == 9000


def test_a_second_header_row_stops_the_read_until_it_is_declared(cells):
    text = "name,weight,height\n,kg,m\nAnn,60,1.7\nBob,80,1.8\n"
    with pytest.raises(SourceError, match="read.header_rows: 2"):
        cells(text, ["name", "weight"])
    assert cells(text, ["name", "weight"], header_rows=2)[0] == {"name": "Ann", "weight": "60", "height m": "1.7"}
    assert len(cells(text, ["name", "weight"], header_rows=1)) == 3


@pytest.mark.parametrize("options", [{}, {"header_row": 3}])
def test_a_heading_spans_its_columns(cells, options):
    text = "Results,,,,\n\n,Sales,,Costs,\nshop,2023,2024,2023,2024\na,1,2,3,4\n"
    assert cells(text, ["shop", "sales_2024"], header_rows=2, **options) == [
        {"shop": "a", "Sales 2023": "1", "Sales_2024": "2", "Costs 2023": "3", "Costs 2024": "4"}
    ]


def test_a_repeated_name_may_be_dropped_or_declared_by_its_number(cells):
    text = "id,other,other\n1,a,b\n"
    assert cells(text, ["id"], extra_columns="drop")[0]["id"] == "1"
    assert cells(text, ["id", "other", "other_2"]) == [{"id": "1", "other": "a", "other_2": "b"}]
    with pytest.raises(SourceError, match="more than one column"):
        cells(text, ["id", "other"], extra_columns="drop")
