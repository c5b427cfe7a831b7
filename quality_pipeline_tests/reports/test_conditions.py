"""The terminal, `status`, JSON, the report, alerts and Dagster say the same of a table, and the store bears it out."""

import json
import re
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
from click.testing import CliRunner

from quality_pipeline.cli.main import main
from quality_pipeline.condition import KIND_LABELS, Condition
from quality_pipeline.planning.conditions import read_conditions
from quality_pipeline.project.graph import load_project
from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.orchestration.daemon import SALES, Daemon, day
from quality_pipeline_tests.reports.html.pages import page_of, words

pytestmark = pytest.mark.integration

RAW = "source: raw.csv\ntimezone: UTC\ncolumns: {n: {type: integer, min: 0}, at: {type: date}}\n"
TODAY = datetime.now(UTC).date()


def raw(n, at=TODAY):
    return {"raw.csv": f"n,at\n{n},{at}\n"}


def conditions(folder, now=None, **options):
    found = read_conditions(load_project(folder.path), folder.store, now or datetime.now(UTC), **options)
    return {each.table.name: each for each in found}


class Outputs:
    """Everything that tells people of the tables `raw` and `total`."""

    def __init__(self, folder, instance, webhook):
        self.folder, self.daemon, self.webhook = folder, Daemon(folder, instance), webhook
        self.observed = {}

    def expect(self, rows, raw, total, alert=None):
        """What readers see of `raw`, the condition of each table, and the alert that is new."""
        folder, daemon, expected = self.folder, self.daemon, {"raw": raw, "total": total}
        assert [row[0] for row in folder.rows("raw")] == rows
        status, text, page = (
            json.loads(folder.cli("status", "--format", "json").stdout),
            folder.cli("status"),
            page_of(folder),
        )
        daemon.reload()
        (sensor,) = (sensor for sensor in daemon.repository.sensor_defs if sensor.name.endswith("_conditions"))
        with dg.build_sensor_context(daemon.instance, resources=daemon.defs.resources) as context:
            for event in sensor.evaluate_tick(context).asset_events:
                daemon.instance.report_runless_asset_event(event)
                self.observed[event.asset_key.path[0]] = event.metadata
            assert not sensor.evaluate_tick(context).asset_events
        observed = self.observed
        for told in (status["tables"], status["conditions"]):
            assert {each["table"]: each["condition"] for each in told} == expected
        for each in status["conditions"]:
            name, kind, reason = each["table"], each["condition"], each["condition_reason"]
            assert re.search(rf"^{name} +{KIND_LABELS[kind]} ", text.stdout, re.MULTILINE)
            assert re.search(rf'id="table-{name}".*\n<summary><span class="badge {kind}"', page) and reason in words(
                page
            )
            assert (observed[name]["condition"].value, observed[name]["condition_reason"].value) == (kind, reason)
        assert ("Every check passed" in words(page)) == (raw == total == "healthy")
        assert ("was held back" in words(page)) == (raw == "held_back")
        daemon.sense("alerts")
        assert set(self.webhook.titles) == ({alert} if alert else set())  # by the sensor, and by each `build`
        for sent in self.webhook.received if alert != "raw recovered" else ():
            assert status["conditions"][0]["condition_reason"] in sent["message"].lower()
        self.webhook.received.clear()

    def overrule(self, *command):
        arguments = [*command, str(self.folder.path), "--store", self.folder.url, "--reason", "a refund"]
        assert CliRunner().invoke(main, arguments, catch_exceptions=False).exit_code == 0

    def build(self, audited, raw, total):
        """By the command line as JSON, again as text, and again in Dagster. None of them changes the condition."""
        tables = self.folder.json("build")[1]
        assert (tables[0]["audited"], [table["condition"] for table in tables]) == (audited, [raw, total])
        text = self.folder.cli("build").stdout
        assert raw in ("healthy", "crashed") or tables[0]["condition_reason"] in text
        self.daemon.reload()
        defs = self.daemon.defs
        run = dg.materialize(defs.assets, resources=defs.resources, raise_on_error=False)
        shown = {
            e.asset_key: e.materialization.metadata["condition_when_built"].value
            for e in run.get_asset_materialization_events()
        }
        shown |= {
            e.asset_key: e.asset_observation_data.asset_observation.description
            for e in run.get_asset_observation_events()
        }
        for table in tables:
            assert shown[dg.AssetKey(table["table"])] == str(Condition(table["condition"], table["condition_reason"]))


@pytest.mark.slow
def test_every_output_tells_each_condition_alike(folder, webhook, monkeypatch):
    monkeypatch.setenv("QUALITY_PIPELINE_NOTIFY", webhook.url)
    folder.write(raw(1000) | {"raw.yml": RAW, "total.sql": "select sum(n) as n from raw"})
    with dg.DagsterInstance.ephemeral() as instance:
        outputs = Outputs(folder, instance, webhook)
        outputs.build("candidate", "healthy", "healthy")
        outputs.expect([1000], "healthy", "healthy")

        folder.edit("raw.yml", "min: 0", "min: 0, max: 100")
        outputs.expect([1000], "behind", "healthy")
        outputs.build("published", "failing", "waiting")
        outputs.expect([1000], "failing", "waiting", "raw failed its checks")

        folder.write(raw(5)).build("raw")
        outputs.expect([5], "healthy", "behind", "raw recovered")

        folder.write(raw(-1))
        outputs.build("candidate", "held_back", "waiting")
        outputs.expect([5], "held_back", "waiting", "raw was rejected")

        outputs.overrule("waive", "raw", "n_min")
        outputs.build("candidate", "waived", "healthy")
        outputs.expect([-1], "waived", "healthy", "raw recovered")

        outputs.overrule("rollback", "raw")
        outputs.build("published", "rolled_back", "healthy")
        outputs.expect([5], "rolled_back", "healthy")

        long_ago = datetime.now(UTC) - timedelta(days=10)
        folder.write(raw(6, long_ago.date()) | {"raw.yml": RAW + "checks: [{fresh: {column: at, within: 2d}}]"})
        folder.build(now=long_ago)
        outputs.expect([6], "overdue", "healthy", "raw is stale")

        (folder.path / "raw.csv").write_bytes(b"n,at\n\xff,\n")
        outputs.build("candidate", "crashed", "waiting")
        outputs.expect([6], "crashed", "waiting", "raw crashed")


def test_failing_rows_are_not_forgotten_when_a_candidate_is_held_back_too(folder):
    folder.write(raw(1000) | {"raw.yml": RAW}).build()
    folder.edit("raw.yml", "min: 0", "min: 0, max: 100")
    assert [folder.build()["raw"].audited for _ in range(2)] == ["published", "published"]
    for n in (-1, -2):
        assert folder.write(raw(n)).build()["raw"].audited == "candidate"
        assert conditions(folder)["raw"].condition.reason.endswith("the rows that readers see failed n_max before")


def test_a_feed_is_overdue_once_a_whole_further_day_has_passed(folder):
    folder.write({"sales.yml": SALES} | day("2024-01-01", 1)).build()
    at = [datetime(2024, 1, number, 12, tzinfo=UTC) for number in (2, 3, 4)]
    assert [conditions(folder, now)["sales"].condition.kind for now in at] == ["healthy", "healthy", "overdue"]
    assert re.search("sales is overdue Why: nothing has come since 2024-01-01.*2024-01-02.csv", words(page_of(folder)))
    folder.write(day("2024-01-03", 1))
    assert {key: own.kind for key, own in conditions(folder, at[2])["sales"].parts.items()} == {
        "2024-01-01": "healthy",
        "2024-01-02": "overdue",
        "2024-01-03": "unbuilt",
    }


@pytest.mark.slow
def test_a_large_pipeline_is_found_behind_where_planning_every_partition_would(tmp_path):
    days = [f"{datetime(2024, 1, 1) + timedelta(days=n):%Y-%m-%d}" for n in range(8)]
    ends = f"start: {days[0]}, end: {days[-1]}"
    copy = f"timezone: Europe/Amsterdam\npartitions: {{every: day, column: day, {ends}}}"
    files = {"sales.yml": SALES.replace("start: 2024-01-01", ends), "copy.sql": "from sales", "copy.yml": copy}
    folder = Folder(tmp_path, f"parquet:///{tmp_path}/store").write(files)
    for key in days:
        folder.write(day(key, 1))
    folder.build()

    def behind():
        found = conditions(folder, planned=0)
        assert [each.parts for each in found.values()] == [each.parts for each in conditions(folder).values()]
        return {name: [k for k, own in found[name].parts.items() if own.kind == "behind"] for name in ("sales", "copy")}

    assert behind() == {"sales": [], "copy": []}
    folder.write(day(days[3], 2))
    assert behind() == {"sales": [days[3]], "copy": []}
    folder.build("sales")
    assert behind() == {"sales": [], "copy": [days[3]]}
    folder.edit("copy.sql", "from sales", "from sales where amount > 0")
    assert behind()["copy"] == days
    folder.build("copy", partition=days[1])
    folder.build("copy", partition=days[5])
    assert behind()["copy"] == [key for key in days if key not in (days[1], days[5])]
