"""A pipeline folder that a test writes, edits and builds."""

import json
import textwrap
from dataclasses import replace
from datetime import UTC, datetime

from click.testing import CliRunner

import quality_pipeline as qp
from quality_pipeline.buckets.listings import shared_listings
from quality_pipeline.cli.main import main
from quality_pipeline.gate.request import Flags, Request
from quality_pipeline.planning.planner import due_partitions, published_keys
from quality_pipeline.project.graph import load_project
from quality_pipeline.runner.groups import Scope
from quality_pipeline.runner.runner import Runner

IMPORTS = "import pandas as pd\nimport quality_pipeline as qp\n"


@shared_listings()
def _run(runner, requests):
    """Build them in their order, as a build does through Dagster."""
    todo, runner.scope = requests, Scope.of(requests)
    while todo:
        for at, request in enumerate(todo):
            runner.report(runner.build(request, todo[at + 1 :]).result)
        runner.report_rest()
        again = runner.tables_to_repeat(request.table for request in requests)
        todo = [replace(r, flags=Flags(allow_stale=r.flags.allow_stale)) for r in requests if r.table.name in again]
    return list(runner.results.values())


class Folder:
    def __init__(self, path, url=None):
        self.path = path
        self.url = url or f"duckdb:///{path / 'warehouse.duckdb'}"
        self.store = qp.open_store(self.url)

    def write(self, files):
        """`assets.py` gets the usual imports."""
        for name, text in files.items():
            file = self.path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text((IMPORTS if name == "assets.py" else "") + textwrap.dedent(text).lstrip("\n"), "utf-8")
        return self

    def edit(self, name, old, new):
        text = (self.path / name).read_text("utf-8")
        assert old in text
        (self.path / name).write_text(text.replace(old, new), "utf-8")

    def build(self, *only, partition=None, config=None, now=None, limits=None, **flags):
        """Through the gate alone, which is quick. The results by label: `orders` or `orders[2024-01-01]`."""
        project, now = load_project(self.path), now or datetime.now(UTC)
        published = published_keys(self.store)
        requests = (
            Request(project, table, key, Flags(refetch=bool(partition), **flags), config or {}, now=now)
            for table in project.tables.values()
            if not only or table.name in only
            for key in _keys(project, table, partition, now, published)
        )
        return {result.label: result for result in _run(Runner(self.store, limits=limits), list(requests))}

    def outcomes(self, *only, **options):
        return {label: result.outcome for label, result in self.build(*only, **options).items()}

    def cli(self, command, *arguments):
        """Through the command line, and so through Dagster."""
        arguments = [command, str(self.path), "--store", self.url, *arguments]
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    def json(self, command, *arguments):
        run = self.cli(command, *arguments, "--format", "json")
        return run.exit_code, json.loads(run.stdout)["tables"]

    def rows(self, table):
        """A published table as sorted tuples, with None for every missing value."""
        frame = self.store.read(table)
        rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
        return sorted(rows, key=lambda row: [(value is None, 0 if value is None else value) for value in row])


def _keys(project, table, partition, now, published):
    if not table.contract.partitions:
        return [None]
    return [partition] if partition else [window.key for window in due_partitions(project, table, now, published)]
