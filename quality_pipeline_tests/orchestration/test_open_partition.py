"""Today's partition is built as soon as its file comes, and does not hold up the user's automation conditions."""

import json
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

from quality_pipeline_tests.orchestration.daemon import SALES, asked, day

pytestmark = pytest.mark.integration

# Its days end six hours or more from now, so no test runs over midnight.
ZONE = 12 - datetime.now(UTC).hour
TODAY = (datetime.now(UTC) + timedelta(hours=ZONE)).date()
YESTERDAY = TODAY - timedelta(days=1)
TAG = "dagster/partition"
CALENDAR = f"timezone: Etc/GMT{-ZONE:+d}\npartitions: {{every: day, column: day, start: {YESTERDAY}}}"
SHOP = {
    "sales.yml": SALES.replace("Europe/Amsterdam", f"Etc/GMT{-ZONE:+d}").replace("2024-01-01", str(YESTERDAY)),
    "total.sql": "SELECT sum(amount) AS total FROM sales",
}
STAMPED = {
    "stamped.yml": CALENDAR,
    "tables.py": """
        import quality_pipeline as qp

        @qp.table
        def stamped(sales, context):
            return sales.assign(key=context.partition_key, start=str(context.partition_time_window.start.date()))
        """,
}


class Eager:
    """A user's asset below `sales`."""

    def __init__(self, daemon):
        below = dg.asset(name="below", deps=["sales"], automation_condition=dg.AutomationCondition.eager())
        self._defs = dg.Definitions.merge(daemon.defs, dg.Definitions(assets=[below(lambda: None)]))
        self._instance, self._cursor = daemon.instance, None
        assert not self.fires()

    def fires(self):
        found = dg.evaluate_automation_conditions(self._defs, self._instance, cursor=self._cursor)
        self._cursor = found.cursor
        return bool(found.total_requested)


def test_eager_fires_once_the_ended_partitions_are_built_and_todays_file_is_loaded_all_the_same(automated):
    folder, daemon = automated(SHOP | STAMPED | day(YESTERDAY, 1))
    eager = Eager(daemon)
    assert all(daemon.launch(run).success for run in daemon.sense()) and eager.fires()
    folder.write(day(TODAY, 2))
    (run,) = daemon.sense()
    assert (run.partition_key, run.tags[TAG]) == (None, str(TODAY)) and daemon.launch(run).success
    assert folder.rows("total") == [(3,)] and folder.rows("stamped")[-1][1:] == (2, str(TODAY), str(TODAY))
    assert daemon.sense() == []


@pytest.mark.slow
def test_a_partition_that_was_built_while_open_runs_again_when_it_ends(automated):
    folder, daemon = automated(SHOP)
    eager = Eager(daemon)
    assert daemon.sense() == []
    # As if that tick and this build had been yesterday.
    cursor = json.loads(daemon.cursors["arrivals"]) | {"ended": (datetime.now(UTC) - timedelta(days=1)).isoformat()}
    daemon.cursors["arrivals"] = json.dumps(cursor)
    folder.write(day(YESTERDAY, 1)).build()
    (folder.path / "inbox" / f"{YESTERDAY}.csv").unlink()
    assert not eager.fires()
    runs = daemon.sense()
    assert asked(runs) == [(str(YESTERDAY), ["sales", "total"])]
    assert daemon.launch(runs[0]).success and eager.fires()
    assert daemon.sense() == [] and folder.rows("total") == [(1,)]


@pytest.mark.slow
def test_a_schedule_and_the_command_build_todays_partition(automated):
    scheduled = SHOP | STAMPED | {"total.yml": "timezone: UTC\nschedule: '* * * * *'"}
    folder, daemon = automated(scheduled | day(YESTERDAY, 1) | day(TODAY, 2))
    assert folder.cli("build").exit_code == 0 and len(folder.rows("stamped")) == 2
    folder.write(day(TODAY, 5))
    runs = daemon.tick("total_schedule", datetime.now(UTC))
    assert [(run.partition_key, run.tags[TAG]) for run in runs] == [(None, str(TODAY))]
