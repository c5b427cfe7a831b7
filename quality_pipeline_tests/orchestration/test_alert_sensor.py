import json
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

from quality_pipeline_tests.orchestration.daemon import SALES, day
from quality_pipeline_tests.servers.webhook import SECRET, Webhook

pytestmark = pytest.mark.integration

SHOP = {"sales.yml": SALES, "total.sql": "SELECT sum(amount) AS total FROM sales"}
REJECTED, RECOVERED = "sales[2024-01-01] was rejected", "sales[2024-01-01] recovered"
FRESH = "checks: [fresh: {column: day, within: 3d}]"


@pytest.fixture(autouse=True)
def notified(webhook, monkeypatch):
    monkeypatch.setenv("QUALITY_PIPELINE_NOTIFY", webhook.url)


def test_an_incident_is_told_once_and_so_is_its_end(automated, webhook):
    folder, daemon = automated(SHOP)
    for amount in (5, -1, -2, 6, 7, -3):
        folder.write(day("2024-01-01", amount)).build()
        daemon.sense("alerts")
        daemon.sense("alerts")
    assert webhook.titles == [REJECTED, RECOVERED, REJECTED]
    assert [message["type"] for message in webhook.received] == ["failure", "success", "failure"]


def test_an_alert_has_the_checks_their_counts_and_a_link(automated, webhook, monkeypatch):
    monkeypatch.setenv("QUALITY_PIPELINE_UI", "https://dagster.example/")
    _, daemon = automated(SHOP | day("2024-01-01", 5, -1, -2))
    run = daemon.launch(*daemon.sense())
    daemon.sense("alerts")
    (alert,) = webhook.received
    assert alert["message"].splitlines()[0::2] == [f"{REJECTED}.", "- amount_min: 2 rows"]
    assert "on 3 rows" in alert["message"]
    assert alert["message"].endswith(f"\nhttps://dagster.example/runs/{run.run_id}")


def test_no_value_reaches_an_alert_by_a_traceback_an_assertion_or_a_measure(automated, webhook):
    code = """
        @qp.table
        def broken(people):
            raise ValueError(f"cannot handle {people.name[0]}")

        @qp.check("copied")
        def named_well(copied) -> None:
            assert False, copied.name[0]
        """
    folder, daemon = automated(
        {
            "people.csv": "name,pay\nZelda,98765\n",
            "people.yml": "source: people.csv\ncolumns: {name: {type: string}, pay: {type: integer}}",
            "copied.sql": "SELECT * FROM people",
            "copied.yml": "checks: [{metric: max(pay), max: 1}]",
            "assets.py": code,
        }
    )
    folder.build()
    daemon.sense("alerts")
    sent = json.dumps(webhook.received)
    assert "broken crashed" in sent and "named_well" in sent and len(webhook.received) == 1
    assert "Zelda" not in sent and "765" not in sent


def test_a_failed_delivery_is_retried_in_order_and_only_where_it_failed(automated, webhook, monkeypatch, capfd, caplog):
    folder, daemon = automated(SHOP)
    with Webhook() as down:
        down.status = 500
        monkeypatch.setenv("QUALITY_PIPELINE_NOTIFY", f"{down.url} {webhook.url}")
        for amount in (-1, 5):
            folder.write(day("2024-01-01", amount)).build()
            daemon.sense("alerts")
        assert "try again to reach notification URL number 1" in daemon.said
        assert SECRET not in daemon.said + daemon.cursors["alerts"] + caplog.text + "".join(capfd.readouterr())
        down.status = 200
        daemon.sense("alerts")
        daemon.sense("alerts")
    assert down.titles == webhook.titles == [REJECTED, RECOVERED]


def test_a_table_goes_stale_and_recovers(automated, webhook):
    contract = f"source: a.csv\ntimezone: UTC\ncolumns: {{day: {{type: date}}}}\n{FRESH}"
    folder, daemon = automated({"a.yml": contract, "a.csv": "day\n2024-01-01\n"})
    assert folder.outcomes(now=datetime(2024, 1, 2, tzinfo=UTC)) == {"a": "published"}
    daemon.sense("alerts")
    daemon.sense("alerts")
    assert "2024" not in webhook.received[0]["message"]
    folder.write({"a.csv": f"day\n{datetime.now(UTC).date()}\n"}).build()
    daemon.sense("alerts")
    assert webhook.titles == ["a is stale", "a recovered"]


@pytest.mark.parametrize(("days_ago", "ended", "titles"), [(5, 0, ["sales is stale"]), (1, 0, []), (5, 1, [])])
def test_a_partitioned_feed_that_stops_goes_stale_unless_it_has_ended(automated, webhook, days_ago, ended, titles):
    key = str(datetime.now(UTC).date() - timedelta(days=days_ago))
    contract = SALES.replace("2024-01-01", f"{key}, end: {key}" if ended else key).replace("Europe/Amsterdam", "UTC")
    folder, daemon = automated({"sales.yml": contract + FRESH} | day(key, 1))
    assert set(folder.outcomes().values()) == {"published"}
    daemon.sense("alerts")
    assert webhook.titles == titles


def test_a_store_that_cannot_be_read_is_an_incident_and_ends_no_other(automated, webhook):
    folder, daemon = automated(SHOP | day("2024-01-01", -1))
    folder.build()
    daemon.sense("alerts")
    content = folder.store.path.read_bytes()
    for written in (b"not a database", b"still not", content):
        folder.store.path.write_bytes(written)
        daemon.sense("alerts")
    assert webhook.titles == [REJECTED, "The store cannot be read", "The store recovered"]


def test_a_run_that_dies_before_a_verdict_is_an_incident(automated, webhook):
    _, daemon = automated(SHOP | day("2024-01-01", 5))
    (request,) = daemon.sense()
    job = daemon.repository.get_job(request.job_name)
    daemon.instance.report_run_failed(daemon.instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED))
    daemon.sense("alerts")
    daemon.launch(request)
    daemon.sense("alerts")
    assert webhook.titles == [f"Job {job.name} crashed", f"Job {job.name} recovered"]


def test_a_source_that_cannot_be_found_out_is_an_incident_though_the_store_has_no_record(automated, webhook):
    _, daemon = automated({"a.yml": "source: ${NO_SUCH_INBOX}/a.csv"})
    assert not daemon.launch(*daemon.sense()).success
    daemon.sense("alerts")
    (alert,) = webhook.received
    assert "without a verdict on a." in alert["message"] and daemon.sense() == []


def test_a_crash_in_a_run_is_one_incident(automated, webhook):
    _, daemon = automated(SHOP | day("2024-01-01", 5) | {"assets.py": "@qp.table\ndef broken(sales): return 1 / 0"})
    assert not daemon.launch(*daemon.sense()).success
    daemon.sense("alerts")
    assert webhook.titles == ["broken crashed"]
