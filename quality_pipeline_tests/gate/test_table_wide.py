"""Table-wide rules that need a store: `equals`, `drift`, `steady` by group, and bounds that follow the clock."""

from datetime import UTC, date, datetime, time, timedelta

import pytest

import quality_pipeline as qp
from quality_pipeline.stores.records import FORMAT, HistoryRow
from quality_pipeline.stores.store import Change

pytestmark = pytest.mark.integration

NOW = datetime(2024, 6, 1, tzinfo=UTC)
DAILY = 'source: "%s{partition}.csv"\ntimezone: UTC\npartitions: {every: day, column: day, start: 2024-01-01}\n'
COLUMNS = "columns: {day: {type: date}, n: {type: integer}}\n"


def lines(header, values):
    return "".join(f"{line}\n" for line in (header, *values))


def test_the_table_that_equals_names_is_an_input_of_the_check(folder):
    rule = "checks: [{name: it, metric: sum(n), equals: {table: Ledger, metric: sum(debit), where: debit <> 765}}]"
    ledger = "source: ledger.csv\ncolumns: {debit: {type: integer}}"
    folder.write({"a.yml": f"source: a.csv\ncolumns: {{n: {{type: integer}}}}\n{rule}", "ledger.yml": ledger})
    folder.write({"a.csv": "n\n4000\n321\n", "ledger.csv": "debit\n4321\n"})
    assert list(folder.outcomes().items()) == [("ledger", "published"), ("a", "published")]
    assert folder.build()["a"].reason == "nothing changed"
    folder.write({"ledger.csv": "debit\n98765\n"})
    assert "is 4,321; expected 98,765" in folder.build()["a"].check("it").message
    folder.edit("ledger.yml", "integer", "integer, sensitive: true")
    result = folder.build()["a"]
    assert result.check("it").status == "failed"
    checked = qp.validate(folder.store, folder.path / "a.yml").check("it")
    assert checked.status == "failed"
    assert "765" not in str([result.checks, checked])


@pytest.mark.slow
def test_a_partition_equals_the_same_window_of_the_other_table(folder):
    rule = "checks: [{metric: sum(n), equals: {table: b}}]"
    folder.write({"a.yml": DAILY % "a" + COLUMNS + rule, "b.yml": DAILY % "b" + COLUMNS})
    for day, outcome, n in (
        ("2024-01-01", "published", 1),
        ("2024-01-02", "published", 1),
        ("2024-01-03", "rejected", 2),
    ):
        folder.write({f"a{day}.csv": f"day,n\n{day},1\n", f"b{day}.csv": f"day,n\n{day},{n}\n"})
        assert folder.outcomes(partition=day)[f"a[{day}]"] == outcome


def test_a_relative_bound_is_judged_again(folder):
    rule = "checks: [{name: it, metric: max(day), min: now - 2d}]"
    folder.write({"t.yml": f"source: t.csv\n{COLUMNS}{rule}", "t.csv": "day,n\n2024-05-31,1\n"})
    outcomes = [folder.outcomes(now=NOW + timedelta(days=days))["t"] for days in (0, 1, 2)]
    assert outcomes == ["published", "unchanged", "rejected"]


@pytest.mark.slow
def test_drift_compares_with_what_is_published(on_store):
    on_store.write({"t.yml": "source: t.csv\ncolumns: {n: {type: float}, kind: {}, id: {}}\n"})
    on_store.edit(
        "t.yml", "{}}\n", "{}}\nchecks: [{drift: n, name: n}, {drift: kind, name: kind}, {drift: id, name: id}]"
    )

    def load(first, kinds):
        rows = (f"{n},{kinds[n % len(kinds)]},{first}-{n}" for n in range(first, first + 1000))
        result = on_store.write({"t.csv": lines("n,kind,id", rows)}).build()["t"]
        assert result.outcome == "published"
        return {check.name: check.sample for check in result.checks if check.status != "passed"}

    assert load(0, "abcd") == load(100, "abcd") == {}
    found = load(350, "aaab")
    assert found.pop("kind") == [{"kind": "a", "_share": 0.75, "_expected": 0.25}]
    assert [round(row["_expected"] - row["_share"], 4) for row in found.pop("n")] == [0.25]
    assert not found
    load(351, [f"old {n}" for n in range(50)])
    assert load(352, [f"new {n}" for n in range(50)]) == {"kind": [{"_share": 1, "_expected": 0}]}


@pytest.mark.slow
def test_a_partition_drifts_from_those_before_it(folder):
    folder.write({"t.yml": DAILY % "" + COLUMNS + "checks: [{drift: n}]"})
    for day, factor, status in (
        ("2024-01-01", 1, "passed"),
        ("2024-01-02", 1, "passed"),
        ("2024-01-03", 100, "warned"),
    ):
        folder.write({f"{day}.csv": lines("day,n", (f"{day},{n * factor}" for n in range(100)))})
        assert folder.build(partition=day)[f"t[{day}]"].check("drift").status == status


@pytest.mark.slow
def test_each_group_is_steady_by_its_own_history(folder):
    folder.write({"t.yml": "source: t.csv\ncolumns: {store: {}, n: {}}\nchecks: [{steady: count(*), by: [store]}]"})

    def load(day, **sizes):
        rows = [f"{store},{day}" for store, size in sizes.items() for _ in range(size)]
        folder.write({"t.csv": lines("store,n", rows)})
        return folder.build(now=NOW + timedelta(days=day))["t"].check("steady")

    assert {load(day, a=100 + day % 3, A=10, c=50).status for day in range(9)} == {"passed"}
    found = load(9, a=101, A=60, new=1)
    assert (found.status, found.failed_rows) == ("warned", 2)
    assert [(row["store"], row["_value"]) for row in found.sample] == [("A", 60), ("c", None)]


@pytest.mark.parametrize(
    ("day", "rows", "status"),
    [("2024-04-30", 1050, "passed"), ("2024-04-30", 3000, "warned"), ("2024-04-29", 1050, "warned")],
)
def test_steady_learns_a_spike_that_recurs_each_month(folder, day, rows, status):
    history = []
    for past in (date(2024, 1, 1) + timedelta(days=days) for days in range(119)):
        last = (past + timedelta(days=1)).day == 1
        seen = ("warned", None, 1000.0) if last else ("passed", None, 100.0 + past.day % 5)
        history.append(HistoryRow(FORMAT, "t", str(past), NOW, "published", "steady", "count(*)", *seen))
    with folder.store.lock("t"), folder.store.session() as session:
        session.commit(Change(history=history))
    folder.write({"t.yml": DAILY % "" + COLUMNS + "checks: [{steady: count(*)}]"})
    folder.write({f"{day}.csv": lines("day,n", [f"{day},1"] * rows)})
    assert folder.build(partition=day, now=NOW)[f"t[{day}]"].check("steady").status == status


@pytest.mark.slow
def test_a_store_keeps_a_time_of_day_or_says_that_it_cannot(on_store):
    on_store.write({"t.yml": "source: t.csv\ncolumns: {at: {type: time, min: '06:00', unique: true}}"})
    result = on_store.write({"t.csv": "at\n7:05\n23:59:59.000001\n"}).build()["t"]
    if on_store.url.startswith(("sc:", "spark")):
        assert "Spark cannot keep a column of type TIME" in result.error
        return
    assert on_store.rows("t") == [(time(7, 5),), (time(23, 59, 59, 1),)]
    assert on_store.build()["t"].reason == "nothing changed"
    on_store.edit("t.yml", "06:00", "08:00")
    assert on_store.build()["t"].check("at_min").sample == [{"at": "07:05:00"}]
