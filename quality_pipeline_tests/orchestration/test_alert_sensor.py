import json
import math
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

from quality_pipeline.reports.alerts import Message
from quality_pipeline.reports.delivery import Routes, Unsent, deliver
from quality_pipeline_tests.orchestration.daemon import SALES, day
from quality_pipeline_tests.servers.smtp import mail_server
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
    title, condition, _, counts, _ = alert["message"].splitlines()
    assert (title, counts) == (f"{REJECTED}.", "- amount_min: 2 rows") and condition.startswith("It is held back")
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


def test_a_refused_recipient_costs_the_other_nothing(automated, monkeypatch):
    folder, daemon = automated(SHOP)
    with mail_server() as mail:
        monkeypatch.setenv("QUALITY_PIPELINE_NOTIFY", f"{mail.url}&to=gone@example.com,ops@example.com")
        for amount in (-1, 5):
            folder.write(day("2024-01-01", amount)).build()
            daemon.sense("alerts")
        assert mail.subjects("ops@example.com") == [REJECTED, RECOVERED]
        assert daemon.said.endswith("Will try again to reach notification URL number 1 (E-Mail, recipient 1).")
        daemon.sense("alerts")
    assert mail.subjects("ops@example.com") == [REJECTED, RECOVERED]
    assert "amount_min: 1 row" in mail.received["ops@example.com"][0].get_body().get_content()


def test_a_message_is_given_up_after_its_last_attempt():
    with mail_server() as mail:
        (channel,), message = Routes([f"{mail.url}&to=gone@example.com"]).channels, Message("title", "body")
        queue = [Unsent(message)]
        given_up = [deliver(channel, queue, math.inf) for _ in range(200)]
    assert given_up.index([message]) == 120 and not queue
    assert mail.refusals == 11  # six times whole, and but for the first also as its title alone


@pytest.mark.slow
@pytest.mark.parametrize(("limit", "titles"), [(40, [REJECTED, RECOVERED]), (len(RECOVERED) + 1, [RECOVERED])])
def test_a_message_that_is_too_long_is_shortened_or_passed_by(automated, webhook, limit, titles):
    folder, daemon = automated(SHOP)
    webhook.limit = limit
    for amount in (-1, 5):
        folder.write(day("2024-01-01", amount)).build()
        daemon.sense("alerts")
    assert webhook.titles == titles and "try again" not in daemon.said


def test_a_message_that_an_earlier_release_could_not_send_is_sent(automated, webhook):
    _, daemon = automated(SHOP)
    daemon.sense("alerts")
    (channel,) = json.loads(daemon.cursors["alerts"])["unsent"]
    unsent = {channel: [{"title": RECOVERED, "body": RECOVERED, "good_news": True}]}
    daemon.cursors["alerts"] = json.dumps({"open": {}, "stale": {}, "unsent": unsent})
    daemon.sense("alerts")
    assert [(message["title"], message["type"]) for message in webhook.received] == [(RECOVERED, "success")]


@pytest.mark.slow
def test_an_owner_hears_of_its_tables_and_of_what_it_asked_for(automated, webhook, monkeypatch):
    rules = "columns: {n: {type: integer, min: {value: 0, on_failure: quarantine}, max: {value: 9, on_failure: warn}}}"
    owned = "owner: data-eng\ntags: [daily]\nalert_on: [warnings, quarantine]\nmax_quarantined: 1"
    contracts = {"a.yml": f"source: a.csv\n{rules}\n{owned}", "b.yml": f"source: a.csv\n{rules}\nmax_quarantined: 1"}
    folder, daemon = automated(contracts)
    with Webhook() as team:
        monkeypatch.setenv("QUALITY_PIPELINE_NOTIFY_DATA_ENG", team.url)
        for values in ("-1\n-2", "1", "10", "11"):
            folder.write({"a.csv": f"n\n{values}\n"}).build()
            daemon.sense("alerts")
        daemon.sense("alerts")
        folder.write({"a.csv": "n\n1\n-1\n"}).build()
        daemon.sense("alerts")
    assert webhook.titles == ["b was rejected", "b recovered"]
    assert team.titles[:-1] == ["a was rejected", "a recovered", "a has warnings", "a has warnings"]
    assert team.received[0]["message"].endswith("Owner: data-eng\nTags: daily")
    assert "a has quarantined rows.\n1 of 2 rows were set aside." in team.received[-1]["message"]
