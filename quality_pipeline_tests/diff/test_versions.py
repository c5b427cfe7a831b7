"""`diff` of a table's versions, and the latest one's in the report."""

import json

import pytest
from click.testing import CliRunner

from quality_pipeline.cli.main import main
from quality_pipeline_tests.diff.test_plan import SHOP, counts, days
from quality_pipeline_tests.reports.html.pages import page_of, words


def run(folder, table, *arguments):
    arguments = ["diff", table, str(folder.path), "--store", folder.url, *arguments]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def diff(folder, table, *arguments):
    (found,) = json.loads(run(folder, table, *arguments, "--format=json").stdout)["tables"]
    return found["from"], found["to"], *counts({"diff": found})


@pytest.mark.slow
def test_versions_are_compared_by_the_key(on_store):
    on_store.write(SHOP).build("customers", "orders")
    assert "no version before" in run(on_store, "orders").stderr
    for rows in ("1,1,500\n2,2,7\n", "1,1,500\n3,2,7\n"):
        on_store.write({"orders.csv": "id,customer,amount\n" + rows}).build("orders")
    assert diff(on_store, "orders") == (2, 3, 1, 1, 0, {})
    assert diff(on_store, "orders", "--to", "2") == (1, 2, 0, 0, 1, {"amount": 1})
    assert diff(on_store, "ORDERS", "--from", "3", "--to", "1") == (3, 1, 1, 1, 1, {"amount": 1})
    unknown = run(on_store, "orders", "--from", "9")
    assert unknown.exit_code == 2 and "has no version 9" in unknown.stderr


def test_a_partition_is_compared_alone_and_the_report_has_the_latest(folder):
    folder.write(days(3)).build()
    assert "What the latest publish changed (2024-01-03, version 3) 1 added." in words(page_of(folder))
    for day in ("2024-01-02", "2024-01-01"):
        folder.edit(f"{day}.csv", ",1\n", ",100\n")
        folder.build("visits")
    assert diff(folder, "visits", "--from", "3") == (3, 5, 0, 0, 2, {"n": 2})
    assert diff(folder, "visits", "--from", "3", "--partition", "2024-01-02") == (3, 4, 0, 0, 1, {"n": 1})
    assert "(2024-01-01, version 5 against 1) 1 changed." in words(page_of(folder))
    assert "--key goes with two files" in run(folder, "visits", "--key", "id").stderr


def test_what_was_sensitive_or_may_be_swapped_stays_masked(folder):
    contract = """
        source: people.csv
        columns: {email: {unique: true, sensitive: true, pattern: {value: ".*@.*", on_failure: warn}}, town: {}, n: {}}
    """
    folder.write({"people.yml": contract, "people.csv": "email,town,n\nYork,ann@x.org,1\nbob@x.org,Hull,1\n"}).build()
    folder.write({"people.csv": "email,town,n\nbob@x.org,Hull,2\n"})
    shown = [folder.cli("plan").stdout]
    folder.build()
    shown += [run(folder, "people").stdout, words(page_of(folder))]
    assert all("1 removed, 1 changed" in text and "x.org" not in text for text in shown)

    folder.write({"people.csv": "email,town,n\nnew,Hull,2\n", "people.yml": "source: people.csv"})
    shown = [folder.cli("plan").stdout]
    folder.build()
    shown.append(run(folder, "people").stdout)
    assert all("1 added, 1 removed" in text and "Hull" in text and "x.org" not in text for text in shown)
