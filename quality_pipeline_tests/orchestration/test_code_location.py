"""A folder is the same code location with Dagster and without, and the commands import it only where they need it."""

import subprocess
import sys
from dataclasses import replace

import pytest

from quality_pipeline.orchestration.dagster_location import DagsterLocation
from quality_pipeline.orchestration.folder_location import FolderLocation
from quality_pipeline.project.graph import load_project

FILES = {
    "raw.csv": "id\n1\n",
    "raw.yml": "source: raw.csv\nexport: out.csv",
    "Zebra.sql": "select * from raw",
    "assets.py": "@qp.table\ndef input(raw):\n    return raw\n",
    "days.sql": "select cast($partition_start as date) as day from input",
    "days.yml": "timezone: UTC\npartitions: {every: day, column: day, start: 2024-01-01, end: 2024-01-02}",
}
WITHOUT_DAGSTER = """
import sys
from quality_pipeline.cli.main import main

for command in ("plan", "build --select=raw", "build", "status", "versions raw", "drop Zebra --yes"):
    try:
        main([*command.split(), *sys.argv[1:]])
    except SystemExit as exit:
        assert not exit.code and "dagster" not in sys.modules, command
"""


def test_a_folder_has_the_assets_of_its_definitions_in_their_order(folder):
    outside = {"crm__people.yml": "external: true", "a.sql": "select * from crm__people, days"}
    own = FolderLocation(load_project(folder.write(FILES | outside).path), folder.url)
    theirs = DagsterLocation(own.definitions)
    comparable = [[replace(a, calendar=bool(a.calendar)) for a in code.assets.values()] for code in (own, theirs)]
    assert comparable[0] == comparable[1] and len(comparable[0]) == 8
    assert own.selected("crm/people, raw+") == {
        ("audited", "crm__people"),
        ("raw",),
        ("Zebra",),
        ("input_table",),
        ("export", "raw_csv"),
    }


@pytest.mark.slow
def test_commands_on_a_plain_folder_do_not_import_dagster(folder):
    subprocess.run([sys.executable, "-c", WITHOUT_DAGSTER, folder.write(FILES).path, "--store", folder.url], check=True)
    assert (folder.path / "out.csv").read_text().split() == ["id", "1"]


@pytest.mark.parametrize(
    ("files", "error"),
    [
        ({"raw.yml": "source: raw.csv\ntimezone: UTC\nschedule: daily"}, "is not a cron expression"),
        ({"input_table.sql": "select 1 as n"}, "Dagster refuses the definitions"),
    ],
)
def test_what_dagster_would_refuse_is_refused(folder, files, error):
    run = folder.write(FILES | files).cli("build")
    assert run.exit_code == 2 and error in run.stderr
