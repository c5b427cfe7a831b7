"""A column is marked sensitive after its values have reached samples, quarantine, errors and the history."""

import pytest

from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.reports.html.pages import page_of, reports

pytestmark = pytest.mark.integration

FILES = {
    "staff.csv": "id,salary,town\n1,731001,Delft\n-2,731002,Leiden\n",
    "staff.yml": """
        source: staff.csv
        max_quarantined: 1
        columns:
          id: {type: integer, min: {value: 0, on_failure: quarantine}}
          salary: {type: integer}
          town: {type: string}
        checks: [{name: top, metric: max(salary), max: 5, on_failure: warn}]
    """,
    "renamed.sql": "SELECT id, town, salary + 10 AS pay FROM staff",
    "renamed.yml": "columns: {id: {type: integer, max: {value: 0, on_failure: warn}}}",
    "starred.sql": "SELECT * FROM renamed",
    "starred.yml": "columns: {id: {type: integer, max: {value: 0, on_failure: warn}}}",
    "rejected.sql": "SELECT id, salary + 20 AS wage FROM staff",
    "rejected.yml": "columns: {id: {type: integer, max: 0}}",
    "bad_cast.sql": "SELECT ('x' || (salary + 30))::int AS n FROM staff",
    "towns.sql": "SELECT 1 AS id",
    "checks/peek.sql": "-- table: towns\n-- on_failure: warn\nSELECT salary + 40 AS s FROM staff, towns",
    "copied.yml": "columns: {id: {type: integer, max: {value: 0, on_failure: warn}}}",
    "assets.py": """
@qp.table
def copied(staff):
    return staff.assign(salary=staff.salary + 50)

@qp.table
def crashing(staff):
    raise ValueError(staff.salary.iloc[0] + 60)

@qp.check("copied", on_failure="warn")
def asserting(copied) -> None:
    assert False, f"{copied.salary.iloc[0] + 20}"
""",
}
VALUES = [str(731001 + offset) for offset in (0, 1, 10, 20, 30, 40, 50, 60, 70)]


def test_what_is_sensitive_now_is_hidden_everywhere(tmp_path):
    folder = Folder(tmp_path).write(FILES)
    folder.build("staff")
    folder.build(force=True)
    page = page_of(folder)
    assert [value for value in VALUES if value not in page] == [] and "731,001" in page
    folder.edit("staff.yml", "salary: {", "salary: {sensitive: true, ")
    for _ in ("before", "and after the next build"):
        page = page_of(folder)
        assert [value for value in (*VALUES, "731,001") if value in page] == []
        found = reports(folder)
        assert found["starred"].problems[-1].check.sample == [{"id": 1, "town": "Delft", "pay": "***"}]
        assert found["staff"].quarantine.sample[0]["town"] == "Leiden"
        folder.build()
    assert "ValueError" in page


def test_a_password_in_a_source_stays_out(tmp_path):
    folder = Folder(tmp_path).write({"t.yml": "source: {url: 'postgresql://me:hunter2@127.0.0.1/db', table: people}"})
    page = page_of(folder)
    assert "people" in page and "hunter2" not in page
