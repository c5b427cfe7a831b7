"""After any sequence of edits and partial builds, a build leaves what a build into an empty store does."""

import shutil
import tempfile
from pathlib import Path

import duckdb
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from quality_pipeline_tests.folders import Folder

pytestmark = pytest.mark.integration

DAYS = "timezone: UTC\npartitions: {every: day, column: d, start: 2024-01-01, end: 2024-01-02}\n"
# Each file's variants. The first is there at the start.
FILES = {
    "raw.csv": [f"id,n\n{rows}\n" for rows in ("1,5\n1,7\n2,-1", "1,7\n1,5\n2,-1", "1,5\n2,45", "1,5\n2,7,7", "2,6")],
    "raw.yml": [
        f"source: raw.csv\nmax_quarantined: 70%\ncolumns:\n  id: {{type: integer}}\n  n: {{type: {kind}, {rules}}}"
        for kind, rules in (
            ("integer", "min: {value: 0, on_failure: quarantine}"),
            ("integer", "min: {value: 6, on_failure: quarantine}"),
            ("float", "min: {value: -9, on_failure: quarantine}"),
            ("integer", "max: 6"),
        )
    ],
    "kept.sql": [f"select id, n from raw where n < {bound}" for bound in (50, 7, "nothing")],
    "kept.yml": [f"columns: {{id: {{}}, n: {{max: {bound}}}}}" for bound in (40, 6, "{value: 6, on_failure: warn}")],
    "constants.py": [f"FACTOR = {factor}" for factor in (2, 500, None)],
    "rate.txt": ["1", "3"],
    "assets.py": [
        "from .constants import FACTOR\n"
        f"@qp.table\ndef scaled(kept):\n    return kept.drop_duplicates('id') * {factor}\n"
        f"@qp.check('scaled')\ndef is_small(scaled):\n    return scaled.n < {bound}\n"
        for factor, bound in (("FACTOR", 1000), ("FACTOR", 11), ("int(open(__file__[:-9] + 'rate.txt').read())", 1000))
    ],
    "2024-01-01.csv": [f"key,d\n{key},2024-01-01\n1,2024-01-01\n" for key in (9, 8)],
    "2024-01-02.csv": [f"key,d\n{key},2024-01-02\n2,2024-01-02\n" for key in (9, 7)],
    "events.yml": [
        f"source: '{{partition}}.csv'\n{DAYS}max_quarantined: 1\n"
        f"columns:\n  d: {{type: date}}\n  key: {{type: integer, {rules}}}"
        for rules in ("unique: {on_failure: quarantine}", "max: {value: 8, on_failure: quarantine}")
    ],
    "so_far.sql": ["select $partition_start::date as d, sum(key) as total from events"],
    "so_far.yml": [f"{DAYS}reads: {{events: {span}}}" for span in ("1d", "0d", "all")],
}
TABLES = ["raw", "kept", "scaled", "events", "so_far"]
EDITS = [(name, text) for name, texts in FILES.items() for text in texts if texts[1:]]


class Pipeline(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.folder = Folder(self.root / "pipeline", f"parquet:///{self.root / 'store'}")
        self.folder.write({name: texts[0] for name, texts in FILES.items()}).build()

    @rule(edits=st.lists(st.sampled_from(EDITS), min_size=1, max_size=3))
    def edit(self, edits):
        self.folder.write(dict(edits))

    @rule(edit=st.sampled_from(EDITS), tables=st.sets(st.sampled_from(TABLES), min_size=1, max_size=3))
    def edit_and_build_some(self, edit, tables):
        self.folder.write(dict([edit])).build(*tables)

    @rule(table=st.sampled_from(TABLES[:3]), how=st.sampled_from(["remove", "empty", "edit"]))
    def damage(self, table, how):
        file = self.root / "store" / f"{table}.parquet"
        if how == "edit":
            duckdb.sql(f"copy (select 3::bigint as id, 4::bigint as n) to '{file}'")
        else:
            file.unlink(missing_ok=True) if how == "remove" else file.write_bytes(b"")

    def teardown(self):
        fresh = Folder(self.folder.path, f"parquet:///{self.root / 'fresh'}")
        found, expected = self.folder.build(), fresh.build()
        assert {label: result.ok for label, result in found.items()} == {k: r.ok for k, r in expected.items()}
        for table in {result.table for result in expected.values()} - {r.table for r in expected.values() if not r.ok}:
            # Of two copies of a key the one that came first stays, so which day has it depends on the past.
            pick = (lambda rows: sorted(row[0] for row in rows)) if table == "events" else list
            if table != "so_far" or self.folder.rows("events") == fresh.rows("events"):
                assert pick(self.folder.rows(table)) == pick(fresh.rows(table)), table
        shutil.rmtree(self.root)


@pytest.mark.parametrize("examples", [6, pytest.param(60, marks=pytest.mark.slow)])
def test_an_incremental_store_equals_one_built_afresh(examples):
    run_state_machine_as_test(Pipeline, settings=settings(max_examples=examples, stateful_step_count=6))
