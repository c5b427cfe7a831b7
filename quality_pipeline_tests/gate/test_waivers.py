"""A waiver lets exactly the rejected rows past one check."""

import pytest

import quality_pipeline as qp
from quality_pipeline_tests.gate.test_rollback import records
from quality_pipeline_tests.gate.test_versions import DAILY, command, deliver

pytestmark = pytest.mark.integration

ITEMS = "source: t.csv\ncolumns: {n: {type: integer, min: 0, unique: true}}\n"


def waive(folder, check, **options):
    qp.waive(folder.path, "t", check, reason="a known refund", user="ops", store=folder.url, **options)


def test_the_waived_rows_are_published_and_others_judged_afresh(folder):
    assert folder.write({"t.yml": ITEMS, "t.csv": "n\n-1\n-1\n"}).outcomes() == {"t": "rejected"}
    assert "They still fail n_unique." in command(folder, "waive", "t", "n_min", "--reason", "a known refund").stdout
    assert [check.name for check in folder.build()["t"].failures] == ["n_unique"]
    waive(folder, "n_unique")
    result = folder.build()["t"]
    assert (result.outcome, result.check("n_unique").status, folder.rows("t")) == ("published", "warned", [(-1,)] * 2)
    assert "waived by ops" in result.check("n_unique").message
    assert "t: n_unique waived by ops" in folder.cli("status").stdout
    assert qp.versions(folder.path, "t", store=folder.url)[0].cause == "waiver of n_min, n_unique"
    assert [row.name for row in records(folder)[1] if row.kind == "waiver"] == ["n_min", "n_unique"]

    assert folder.outcomes() == {"t": "unchanged"}
    assert folder.write({"t.yml": ITEMS.replace("min", "max: 9, min")}).outcomes() == {"t": "unchanged"}
    assert folder.write({"t.csv": "n\n-1\n2\n"}).outcomes() == {"t": "rejected"}


def test_a_waiver_is_for_one_partition(folder):
    folder.write({"t.yml": DAILY.replace("integer", "integer, min: 0")})
    deliver(folder, 1, -1)
    deliver(folder, 2, -1)
    with pytest.raises(qp.QualityPipelineError, match="Name one with --partition"):
        waive(folder, "n_min")
    waive(folder, "n_min", partition="2024-01-02")
    assert folder.outcomes() == {"t[2024-01-01]": "rejected", "t[2024-01-02]": "published"}


@pytest.mark.parametrize(
    ("rows", "check", "message"),
    [
        ("n\n1\n", "n_min", "nothing to waive"),
        ("n\n-1\n", "n_unique", "was not rejected for `n_unique`, but for n_min"),
        ("n\nx\n", "n_type", "n_type of t cannot be waived"),
        ("n\nx\n-1\n", "n_min", "also fails n_type, which cannot be waived"),
        ("m\n1\n", "schema", "schema of t cannot be waived"),
        ("m\n1\n", "n_min", "cannot be waived: it could not be evaluated"),
    ],
)
def test_what_cannot_be_waived_changes_nothing(folder, rows, check, message):
    folder.write({"t.yml": ITEMS, "t.csv": rows}).build()
    before = records(folder)
    with pytest.raises(qp.QualityPipelineError, match=message):
        waive(folder, check)
    assert records(folder) == before
