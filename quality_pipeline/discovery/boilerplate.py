"""The files that every new project has, whatever its tables are."""

from __future__ import annotations

from quality_pipeline.contracts.json_schema import FILE_NAME, schema_text
from quality_pipeline.discovery.profile import Profile
from quality_pipeline.engines.dialect import DUCKDB

# The first line of a contract, by which editors find the schema beside it.
SCHEMA_LINE = f"# yaml-language-server: $schema={FILE_NAME}\n"

_DEFINITIONS = '''\
"""This folder as a Dagster code location, for `dagster dev`."""

from pathlib import Path

import dagster as dg

import quality_pipeline as qp

defs = dg.Definitions.merge(qp.load_pipeline(Path(__file__).parent), dg.Definitions(executor=dg.in_process_executor))
'''
_TEST = """\
from pathlib import Path

PIPELINE = Path(__file__).parents[1]


def test_every_table_passes_its_checks(materialize):
    run = materialize(PIPELINE)  # in a temporary store; run["TABLE"] is a published table as a DataFrame
    assert run.ok, run.explain()
"""
# `materialize` opens no database, so such a project starts with a test of a contract alone.
_CONTRACT_TEST = """\
from pathlib import Path

import pandas as pd

import quality_pipeline as qp

PIPELINE = Path(__file__).parents[1]


def test_rows_of_another_shape_are_refused():
    result = qp.validate(pd.DataFrame({{"not_in_the_contract": [1]}}), PIPELINE / "{table}.yml")
    assert result.check("schema").status == "failed"
"""
_README = """\
# A quality-pipeline project

Each `NAME.yml` is a table's contract, each `NAME.sql` a table made from others, and each file under `checks/` a query
that must return no rows. A table is published only if it passes.

```sh
quality-pipeline build                          # into warehouse.duckdb
quality-pipeline report --output report.html
dagster dev                                     # the same tables in Dagster's web interface
pytest
```
"""


def project_files(database_table: str | None = None) -> dict[str, str]:
    test = _CONTRACT_TEST.format(table=database_table) if database_table else _TEST
    return {
        "definitions.py": _DEFINITIONS,
        "workspace.yaml": "load_from:\n  - python_file: definitions.py\n",
        "tests/test_pipeline.py": test,
        FILE_NAME: schema_text(),
        "README.md": _README,
        ".gitignore": "warehouse.duckdb*\nreport.html\n__pycache__/\n.tmp_dagster_home*/\n",
    }


def sample_check(table: Profile) -> dict[str, str]:
    """A check for the notes and totals that exports leave under a table, over its best-filled columns."""
    columns = list(table.columns.values())
    # A note stands in the first cell, so that one counts only where no other is always there.
    beyond = any(not column.missing for column in columns[1:])
    filled = sorted(columns[beyond:], key=lambda column: column.missing)[:4]
    condition = "\n  AND ".join(f"{DUCKDB.name(column.name)} IS NULL" for column in filled)
    text = (
        "-- description: No row is nearly empty, as a footnote under an export would be.\n"
        "-- on_failure: warn\n"
        f"SELECT *\nFROM {DUCKDB.name(table.input.name)}\nWHERE {condition}\n"
    )
    return {f"checks/{table.input.name}_has_no_stray_rows.sql": text}
