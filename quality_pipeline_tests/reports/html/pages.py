"""A small pipeline with one of everything, and reading a page back without a browser."""

import html
import re
from datetime import UTC, datetime

from quality_pipeline.project.graph import load_project
from quality_pipeline.reports.html.page import store_page
from quality_pipeline.reports.html.store_report import read_reports

SHOP = {
    "people.csv": "id,email,age\n1,ann@example.org,34\n2,bob@example.org,-7\n3,cy@example.org,51\n",
    "people.yml": """
        description: One row per person.
        source: people.csv
        max_quarantined: 50%
        columns:
          id: {type: integer, unique: true}
          email: {type: string}
          age: {type: integer, min: {value: 0, on_failure: quarantine}}
    """,
    "visits.yml": """
        source: "visits/{partition}.csv"
        timezone: UTC
        partitions: {every: day, column: day, start: 2024-01-30, end: 2024-02-03, if_absent: empty}
        columns: {day: {type: date}, minutes: {type: integer, max: 600}}
    """,
    "visits/2024-01-30.csv": "day,minutes\n2024-01-30,5\n2024-01-30,8\n",
    "visits/2024-02-01.csv": "day,minutes\n2024-02-01,9999\n",
    "visits/2024-02-02.csv": "day,minutes\n2024-02-02,7\n",
    "visits/2024-02-03.csv": "day,minutes\n2024-02-03,1\n",
    "long_visits.sql": "SELECT * FROM visits",
    "long_visits.yml": "timezone: UTC\npartitions: {every: day, column: day, start: 2024-01-30, end: 2024-02-03}",
    "total.sql": "-- All minutes.\nSELECT sum(minutes) AS minutes FROM long_visits",
}


def reports(folder):
    return {
        report.name: report for report in read_reports([load_project(folder.path)], folder.store, datetime.now(UTC))
    }


def page_of(folder):
    return store_page(list(reports(folder).values()), "shop", folder.store.url, datetime.now(UTC))


def words(page):
    body = re.sub(r"<(script|style).*?</\1>", "", page, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]*>", "", body)).split())
