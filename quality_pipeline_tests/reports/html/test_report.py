import re
import shutil

import pandas as pd
import pytest
from click.testing import CliRunner

import quality_pipeline as qp
from quality_pipeline.cli.main import main
from quality_pipeline.reports.html.calendar import calendar_of
from quality_pipeline.reports.html.page import to_html
from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.reports.html.pages import SHOP, page_of, reports, words

integration = pytest.mark.integration


def cells(month):
    return [(cell.label, cell.kind) for cell in month.cells]


@integration
@pytest.mark.slow
def test_every_store_gives_the_same_account(tmp_path, store_url):
    folder = Folder(tmp_path, store_url).write(SHOP)
    assert {report.condition.kind for report in reports(folder).values()} == {"unbuilt"}
    folder.build("people", "visits")
    found = reports(folder)
    assert {
        name: (report.condition.kind, report.rows, list(report.condition.waits_for)) for name, report in found.items()
    } == {
        "people": ("warned", 2, []),
        "visits": ("held_back", 4, []),
        "long_visits": ("waiting", None, ["visits"]),
        "total": ("waiting", None, ["visits"]),
    }
    assert [(m.title, m.offset, cells(m)) for m in found["visits"].calendar] == [
        ("January 2024", 1, [("30", "healthy"), ("31", "closed")]),
        ("February 2024", 3, [("1", "held_back"), ("2", "healthy"), ("3", "healthy")]),
    ]
    assert cells(found["long_visits"].calendar[1])[:2] == [("1", "waiting"), ("2", "unbuilt")]
    assert [(trend.title, trend.values, trend.marks) for trend in found["visits"].trends] == [
        ("Rows that came in", [2, 1, 1, 1], [1]),
        ("Rows that break minutes_max", [0, 1, 0, 0], []),
    ]
    assert [(row["_failed_checks"], row["age"]) for row in found["people"].quarantine.sample] == [("age_min", "-7")]
    folder.edit("people.csv", "51", "52")
    assert "people is behind Why: source changed." in words(page_of(folder))


@integration
def test_what_is_wrong_comes_first_and_goes_once_mended(tmp_path):
    folder = Folder(tmp_path).write(SHOP)
    folder.build()
    text = words(page_of(folder))
    said = [
        "1 table needs attention",
        "visits failed its checks and was held back",
        "Waiting for it: long_visits, total.",
    ]
    said += [
        "minutes on 2024-02-01: 1 of 1 rows are above 600.",
        "9999",
        "people was published with warnings",
    ]
    said += ["How the tables are made", "SELECT * FROM visits", "One row per person.", "went to quarantine"]
    assert sorted(said[:7], key=text.index) == said[:7] and all(part in text for part in said)
    folder.edit("visits/2024-02-01.csv", "9999", "99")
    folder.edit("people.csv", "-7", "7")
    folder.build()
    text = words(page_of(folder))
    assert "Every check passed" in text and "What is wrong" not in text
    assert [(t.values, t.marks) for t in reports(folder)["visits"].trends] == [([2, 1, 1, 1], [])]


@integration
def test_a_crash_a_dropped_table_and_an_old_warning(tmp_path):
    contract = SHOP["visits.yml"].replace("max: 600", "max: {value: 600, on_failure: warn}").replace("02-03", "02-09")
    files = {"visits.yml": contract, "visits/2024-02-09.csv": "day,minutes\n2024-02-09,1\n"}
    code = "@qp.table\ndef broken(visits):\n    return 1 / 0\n"
    folder = Folder(tmp_path, f"parquet:///{tmp_path}/store").write(SHOP | files | {"assets.py": code})
    folder.build("people", "visits", "broken")
    (tmp_path / "store/people.parquet").unlink()
    found = reports(folder)
    assert [found[name].condition.kind for name in ("broken", "people", "visits")] == ["crashed", "unbuilt", "healthy"]
    assert found["visits"].findings[0].partitions == ["2024-02-01"]
    expected = "broken could not be built Nothing has been published, so readers see no data. ZeroDivisionError"
    assert expected in words(page_of(folder))


@integration
@pytest.mark.parametrize(("url", "rows_at_once"), [("duckdb:///{}/w.duckdb", 1000), ("parquet:///{}/store", 3)])
def test_partitions_that_fared_alike_keep_their_own_counts(tmp_path, monkeypatch, url, rows_at_once):
    monkeypatch.setattr("quality_pipeline.reports.html.records.ROWS_AT_ONCE", rows_at_once)
    contract = """
        source: "{partition}.csv"
        timezone: UTC
        partitions: {every: day, column: day, start: 2024-01-01, end: 2024-01-04}
        max_quarantined: 9
        columns: {day: {type: date}, n: {type: integer, min: {value: 0, on_failure: quarantine}, max: 9}}
    """
    days = {"2024-01-01": [1, -1], "2024-01-02": [-2, 99], "2024-01-03": [3, 3, -3, -3, -3], "2024-01-04": [4]}
    files = {f"{day}.csv": "day,n\n" + "".join(f"{day},{n}\n" for n in own) for day, own in days.items()}
    folder = Folder(tmp_path, url.format(tmp_path)).write(files | {"Days.yml": contract})
    folder.build()
    report = reports(folder)["Days"]
    assert (report.rows, report.quarantine.rows, report.quarantine.partition) == (4, 4, "2024-01-03")
    assert [(found.check.name, found.check.failed_rows, found.partitions) for found in report.problems] == [
        ("n_max", 1, ["2024-01-02"]),
        ("n_min", 3, ["2024-01-01", "2024-01-02", "2024-01-03"]),
    ]
    assert [(trend.title, trend.values) for trend in report.trends] == [
        ("Rows that came in", [2, 2, 5, 1]),
        ("Rows set aside", [1, 0, 3, 0]),
        ("Rows that break n_min", [1, 1, 3, 0]),
        ("Rows that break n_max", [0, 1, 0, 0]),
    ]


@integration
def test_the_command_only_reads_and_needs_no_folder(tmp_path, monkeypatch):
    Folder(tmp_path / "shop").write(SHOP)
    (tmp_path / "defs.py").write_text("import quality_pipeline as qp\ndefs = qp.load_pipeline('shop')\n")
    (tmp_path / "workspace.yaml").write_text("load_from: [{python_file: defs.py}]")
    monkeypatch.chdir(tmp_path)
    before = set(tmp_path.rglob("*"))
    assert CliRunner().invoke(main, ["report"], catch_exceptions=False).exit_code == 0
    shutil.rmtree(tmp_path / "__pycache__", ignore_errors=True)
    assert set(tmp_path.rglob("*")) - before == {tmp_path / "report.html"}
    assert "Nothing has been built yet" in words((tmp_path / "report.html").read_text())
    refused = CliRunner().invoke(main, ["report", "--output", "shop/people.csv"])
    assert refused.exit_code == 2 and (tmp_path / "shop/people.csv").read_text() == SHOP["people.csv"]


@integration
def test_each_day_keeps_its_own_reason_and_every_day_is_counted(tmp_path):
    contract = SHOP["visits.yml"].replace(", if_absent: empty", "").replace("02-03", "02-12")
    contract = contract.replace("max: 600", "max: {value: 600, on_failure: warn}")
    days = [f"2024-02-{number:02}" for number in range(1, 13)]
    files = {f"visits/{day}.csv": f"day,minutes\n{day},700\n" for day in days}
    folder = Folder(tmp_path, f"parquet:///{tmp_path}/store").write(files | {"visits.yml": contract})
    (tmp_path / "visits/2024-01-30.csv").write_bytes(b"day,minutes\n\xff,1\n")
    folder.build()
    text = words(page_of(folder))
    assert re.search(r"stopped on 2024-01-30: \S+, line 2: this is not UTF-8", text)
    assert re.search(r"stopped on 2024-01-31: \S+ no file matches", text)
    assert "Also 11 times from 2024-02-01 to 2024-02-11" in text
    opened = {part.key: part.problems[0] for part in reports(folder)["visits"].partitions}
    assert [opened[day].check.sample[0]["day"] for day in days] == days


@integration
def test_no_chart_is_left_out(folder):
    for value in (1, "NULL"):
        folder.write({"t.sql": "select " + ", ".join(f"{value}::int as c{n}" for n in range(12))}).build()
    titles = {trend.title for trend in reports(folder)["t"].trends}
    assert titles == {"Rows that came in", *(f"Share of c{n} that is missing" for n in range(12))}


def test_a_file_that_cannot_be_read_gives_a_page_that_says_why(tmp_path):
    (tmp_path / "t.csv").write_bytes(b"n\n\xff\n")
    (tmp_path / "t.yml").write_text("columns: {n: {type: integer}}")
    run = CliRunner().invoke(
        main, ["check", f"{tmp_path}/t.csv", "--contract", f"{tmp_path}/t.yml", "--format", "html"]
    )
    assert run.exit_code == 2 and re.search("Nothing could be checked.*not UTF-8", words(run.stdout))


def test_results_alone_make_a_page():
    contract = qp.Contract(columns={"n": {"min": 0, "type": "integer"}, "who": {"sensitive": True}})
    page = to_html([qp.validate(pd.DataFrame({"n": [1, -2], "who": ["Ann", "Bartholomew"], "ö": "<i>"}), contract)])
    assert "failed its checks n: 1 of 2 rows are below 0." in words(page)
    assert "1 check did not pass" in words(page)
    assert page.isascii() and "Bartholomew" not in page and "held back" not in page and "&lt;i&gt;" in page
    assert "Nothing has been checked" in words(to_html([]))


def test_hours_make_days_and_months_make_years():
    hours = {"2024-10-27-01:00": "healthy", "2024-10-27-02:00+0100": "failing", "2024-10-28-00:00": "healthy"}
    assert calendar_of(hours, "hour")[0].cells == [
        ("27", "failing", "2024-10-27-02:00+0100"),
        ("28", "healthy", "2024-10-28-00:00"),
    ]
    years = calendar_of({"2023-12-01": "healthy", "2024-01-01": "warned"}, "month")
    assert [(year.title, cells(year)) for year in years] == [
        ("2023", [("Dec", "healthy")]),
        ("2024", [("Jan", "warned")]),
    ]
