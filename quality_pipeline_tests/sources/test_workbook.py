import zipfile
from datetime import date, datetime

import openpyxl
import pytest

from quality_pipeline.errors import SourceError
from quality_pipeline.sources import workbook


@pytest.fixture
def save(tmp_path):
    def save(**sheets):
        book = openpyxl.Workbook(write_only=True)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "t.xlsx")
        return "t.xlsx"

    return save


def test_cells_read_as_the_sheet_shows_them(read, save):
    cells = {
        "007": "007",
        2.6: "2.6",
        1.1 * 3: "3.3",
        1.25e-10: "0.000000000125",
        17850.0: "17850",
        True: "true",
        "#DIV/0!": "#DIV/0!",
        " NA ": "NA",
        date(2024, 1, 2): "2024-01-02",
        datetime(2024, 1, 2, 3, 4): "2024-01-02 03:04:00",
    }
    assert [row["x"] for row in read(save(one=[["x"], *([cell] for cell in cells)]), ["x"])] == list(cells.values())


def test_the_contract_finds_the_sheet_and_its_header(read, save):
    name = save(cover=[["About"]], data=[["Export"], [], [None, " ID", "Name"], [None, 1.5], [], [None, 2, "b"]])
    assert read(name, {"id": {"type": "float"}, "name": {}}, decimal=",") == [
        {"ID": "1,5", "Name": None, "_qp_row": 4},
        {"ID": "2", "Name": "b", "_qp_row": 6},
    ]


def test_of_two_sheets_that_fit_neither_is_passed_over_silently(read, save):
    name = save(Jan=[["id"], [1]], Feb=[["id"], [2]])
    assert read(name, sheet="feb") == [{"id": "2", "_qp_row": 2}]
    with pytest.raises(SourceError, match="read.sheet"):
        read(name)
    with pytest.raises(SourceError, match="no sheet `March`"):
        read(name, sheet="March")


def test_a_value_beside_the_table_is_an_error(read, save):
    with pytest.raises(SourceError, match="row 3: cell 3 has a value"):
        read(save(one=[["id", "name"], [1, "a"], [2, "b", "c"]]))


def test_a_damaged_or_oversized_workbook_is_refused(read, read_text, save, tmp_path):
    with pytest.raises(SourceError, match="not an xlsx workbook"):
        read_text("id,name\n", name="t.xlsx")
    name = save(one=[["id"]])
    with zipfile.ZipFile(tmp_path / name, "a") as book:
        book.writestr("xl/media/image1.png", b"")
        book.getinfo("xl/media/image1.png").file_size = workbook.MAX_UNPACKED_BYTES  # as the zip's index declares it
    with pytest.raises(SourceError, match="unpack to more than"):
        read(name)


def test_a_formula_that_was_never_calculated_is_not_taken_for_missing(read, tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "name"], [731, None], [2, "b"]):
        book.active.append(row)
    book.active["A2"].number_format = book.active["B2"].number_format = "00000"
    book.save(tmp_path / "t.xlsx")
    assert read("t.xlsx")[0] == {"id": "00731", "name": None, "_qp_row": 2}
    book.active["A3"] = "=1+1"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(SourceError, match="row 3: a formula has no saved result"):
        read("t.xlsx")


def test_a_percentage_is_read_as_it_is_shown_under_its_unit(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["share", "ratio"])
    book.active.append([0.07, 0.07])
    book.active["A2"].number_format = book.active["B2"].number_format = "0%"
    book.save(tmp_path / "t.xlsx")
    columns = {"share": {"type": "float", "unit": "%"}, "ratio": {"type": "float"}}
    assert read("t.xlsx", columns) == [{"share": "7", "ratio": "0.07", "_qp_row": 2}]
