import pytest
from click.testing import CliRunner

from quality_pipeline.cli.main import main
from quality_pipeline.reports import alerts
from quality_pipeline.results import CheckResult, TableResult
from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.servers.webhook import SECRET, Webhook


@pytest.fixture
def folder(tmp_path):
    contract = "source: a.csv\ncolumns: {n: {type: integer, min: 0}}"
    return Folder(tmp_path).write({"a.yml": contract, "a.csv": "n\n-98765\n", "b.sql": "SELECT n FROM a"})


def check(folder, url, file="a.csv"):
    arguments = ["check", str(folder.path / file), "--contract", str(folder.path / "a.yml"), "--notify", url]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


@pytest.mark.integration
def test_check_alerts_on_failure_alone(folder, webhook):
    assert check(folder, webhook.url).exit_code == 1
    assert check(folder.write({"a.csv": "n\n1\n"}), webhook.url).exit_code == 0
    assert check(folder, webhook.url, "absent.csv").exit_code == 2
    assert webhook.titles == ["a failed its checks", "quality-pipeline check could not run"]
    assert "n_min: 1 row" in webhook.received[0]["message"] and "98765" not in webhook.received[0]["message"]


@pytest.mark.integration
def test_build_and_sql_checks_alert_too(folder, webhook):
    assert folder.cli("build", "--notify", webhook.url).exit_code == 1
    folder.write({"a.csv": "n\n1\n", "checks/no_ones.sql": "SELECT * FROM a WHERE n = 2"}).build()
    folder.edit("checks/no_ones.sql", "2", "1")
    arguments = ["sql-checks", str(folder.path / "checks"), "--store", folder.url, "--notify", webhook.url]
    assert CliRunner().invoke(main, arguments).exit_code == 1
    assert webhook.titles[0] == "a was rejected" and "no_ones: 1 row" in webhook.received[1]["message"]


@pytest.mark.integration
def test_a_sample_that_cannot_start_is_no_incident(folder, webhook):
    run = folder.write({"b.sql": "SELECT n FROM nothing"}).cli("build", "--sample", "1", "--notify", webhook.url)
    assert (run.exit_code, webhook.titles) == (2, [])


@pytest.mark.integration
@pytest.mark.slow
def test_an_unknown_or_refusing_url_is_reported_and_never_shown(folder, webhook):
    unknown = check(folder, f"nothing://{SECRET}")
    assert unknown.exit_code == 2 and "URL number 1 is not one that apprise knows" in unknown.stderr
    webhook.status = 500
    refused = check(folder, webhook.url)
    assert refused.exit_code == 1 and "did not reach notification URL number 1" in refused.stderr
    assert SECRET not in unknown.output + refused.output


def test_names_stay_text_and_many_tables_make_one_short_message():
    failed = [CheckResult(name="<!channel> *a* `b`", rule="sql", status="failed", failed_rows=1)]
    result = TableResult(table="@all\r\nBcc: [x](y)", outcome="rejected", checks=failed)
    message = alerts.message(alerts.of_results([result] * 400))
    assert not set("<>@*`()\r") & set(message.title + message.body) and "\n" not in message.title
    assert message.title.endswith("and 399 more") and len(message.body) < 2000


def test_long_names_never_make_a_message_too_long():
    failed = [CheckResult(name="c" * 300, rule="sql", status="failed", failed_rows=1)] * 30
    message = alerts.message([alerts.of_result(TableResult(table="t", outcome="rejected", checks=failed), "link")] * 3)
    assert len(message.title + message.body) <= 2000 and message.body.endswith("...\nlink\n\nAnd 2 more.")


@pytest.mark.integration
def test_an_owners_alerts_go_to_its_own_url_where_it_has_one(folder, webhook, monkeypatch):
    folder.edit("a.yml", "source:", "owner: finance\nalert_on: warnings\nsource:")
    check(folder, webhook.url)
    with Webhook() as finance:
        monkeypatch.setenv("QUALITY_PIPELINE_NOTIFY_FINANCE", finance.url)
        check(folder, webhook.url)
        folder.cli("build", "--notify", webhook.url)
        folder.edit("a.yml", "min: 0", "min: 0, on_failure: warn")
        assert [folder.cli("build").exit_code for _ in range(2)] == [0, 0]
    assert webhook.titles == ["a failed its checks"]
    assert finance.titles == ["a failed its checks", "a was rejected", "a has warnings"]
