"""Rules about groups, neighbouring rows and other tables: their evidence, and their edges. The oracle has the rest."""

from datetime import UTC, date, datetime, time, timedelta

import duckdb
import polars as pl
import pyarrow as pa
import pytest

import quality_pipeline as qp
from quality_pipeline.errors import ContractError

pytestmark = pytest.mark.integration

NOW = datetime(2024, 1, 6, 12, tzinfo=UTC)
SALES = pa.table(
    {
        "store": ["a", "a", "a", "b", None, " "],
        "day": [date(2024, 1, day) for day in (1, 2, 5, 1, 5, 6)],
        "amount": [0.1, 0.2, 0.0, 5.0, 1.0, 1.0],
    }
)


def check(rule, data=SALES, references=None, **keys):
    contract = qp.Contract(checks=[{"name": "it", **rule}], **keys)
    return qp.validate(data, contract, references=references, now=NOW).check("it")


@pytest.mark.parametrize(
    ("rule", "sample"),
    [
        ({"metric": "count(*)", "by": ["store"], "min": 2}, [{"store": "b", "_value": 1}]),
        (
            {"metric": "sum(amount)", "by": "store", "max": 0.3},
            [{"store": "b", "_value": 5}, {"store": None, "_value": 2}],
        ),
        ({"fresh": {"column": "day", "within": "2d"}, "by": "store"}, [{"store": "b", "_value": "2024-01-01"}]),
        (
            {"no_gaps": {"column": "day", "step": "1d", "by": ["store"]}},
            [{"store": "a", "_previous": "2024-01-02", "day": "2024-01-05"}],
        ),
        (
            {"increasing": {"column": "amount", "along": "day", "by": ["store"]}},
            [{"store": "a", "day": "2024-01-05", "amount": 0, "_previous": 0.2}],
        ),
    ],
)
def test_offending_groups_are_the_evidence(rule, sample):
    found = check(rule, timezone="UTC")
    assert (found.status, found.failed_rows, found.sample) == ("failed", len(sample), sample)
    assert len(duckdb.connect().register("data", SALES).sql(found.sql).fetchall()) == len(sample)


def test_a_long_period_overlaps_all_that_lie_within_it():
    periods = pa.table({"a": [1, 2, 5, 10, 12, 20], "b": [10, 3, 6, 12, None, 21]})
    found = check({"no_overlap": {"from": "a", "to": "b"}}, periods)
    assert [(row["a"], row["_previous_end"]) for row in found.sample] == [(2, 10), (5, 10), (20, None)]


@pytest.mark.parametrize(
    ("values", "step", "gaps"),
    [
        ([date(2024, 1, 31), date(2024, 2, 29), date(2024, 3, 31), date(2024, 5, 1)], "1mo", 1),
        ([0.1, 0.2, 0.1 + 0.2, 0.4, 0.6], 0.1, 1),
        ([datetime(2024, 3, 31, hour) for hour in (0, 1, 3, 5)], "1h", 1),
        ([datetime(2024, 10, 26, 22, tzinfo=UTC), datetime(2024, 10, 27, 23, tzinfo=UTC)], "1d", 0),
    ],
)
def test_the_calendar_the_clocks_and_binary_noise_make_no_gap(values, step, gaps):
    found = check({"no_gaps": {"column": "v", "step": step}}, pa.table({"v": values}), timezone="Europe/Amsterdam")
    assert found.failed_rows == gaps


def test_equals_reads_a_text_file_by_what_it_holds(tmp_path):
    (ledger := tmp_path / "ledger.csv").write_text("shop,debit\na,0.30\nb,4.98\n,2\nc,1\n")
    equals = {"table": "ledger", "metric": "sum(debit)", "by": ["shop"]}

    def offenders(within):
        rule = {"metric": "sum(amount)", "by": ["store"], "equals": equals | {"within": within}}
        return [(row["store"], row["_expected"]) for row in check(rule, references={"ledger": ledger}).sample]

    assert offenders(0.01) == [("b", "4.98"), ("c", "1.00")]
    assert offenders(0.02) == offenders("1%") == [("c", "1.00")]
    whole = {"metric": "count(*)", "equals": {"table": "ledger"}}
    assert check(whole, references={"ledger": ledger}).message.startswith("count(*) is 6; expected 4")
    assert "--ref ledger=FILE" in check(whole).message


def test_evidence_is_redacted():
    columns = {"store": {}, "day": {}, "amount": {"sensitive": True}}
    assert check({"metric": "max(amount)", "by": "store", "max": 4}, columns=columns).sample == [
        {"store": "b", "_value": "***"}
    ]
    assert check({"rows": {"min": 2}, "by": "amount"}, columns=columns).sample[0] == {"amount": "***", "_value": 1}
    (row,) = check({"increasing": {"column": "amount", "along": "day"}, "by": "store"}, columns=columns).sample
    assert row == {"store": "a", "day": "2024-01-05", "amount": "***", "_previous": "***"}


def test_a_key_may_be_an_expression_unless_a_column_has_that_name():
    data = pa.table({"email": ["A@x", "a@x", None, None], "first-name": ["a", "b", "c", "c"], "n": [1, 2, 3, 4]})
    assert [row["n"] for row in check({"unique": ["lower(email)"]}, data).sample] == [1, 2]
    assert [row["n"] for row in check({"unique": ["first-name"]}, data).sample] == [3, 4]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"metric": "count(*)", "min": 1, "tolerance": 1}, "has no `by`"),
        ({"metric": "count(*)", "min": "soon"}, "not a number or a date"),
        ({"metric": "max(day)", "min": "now - 2 days"}, "not a duration"),
        ({"metric": "count(*)", "by": "a", "equals": {"table": "t", "by": ["a", "b"]}}, "as many columns"),
        ({"no_gaps": {"column": "day", "step": 1}}, "does not fit a date"),
        ({"no_gaps": {"column": "day", "step": "0d"}}, "above zero"),
        ({"increasing": {"column": "store", "along": "day"}}, "not string"),
        ({"drift": "store", "on_failure": "quarantine"}, "cannot quarantine"),
    ],
)
def test_a_rule_that_cannot_apply_is_refused(rule, message):
    with pytest.raises(ContractError, match=message):
        check(rule, columns={"day": {"type": "date"}, "store": {"type": "string"}})


def test_a_time_of_day_has_one_verdict_in_every_container(tmp_path):
    import openpyxl

    times = [time(7, 5), time(23, 59, 59, 500_000), None]
    rows = [{"n": n, "at": at} for n, at in enumerate(times)]
    (tmp_path / "t.csv").write_text("n,at\n0,7:05\n1,23:59:59.5\n2,\n")
    pl.DataFrame(rows).write_parquet(tmp_path / "t.parquet")
    pl.DataFrame(rows).write_ndjson(tmp_path / "t.jsonl")
    book = openpyxl.Workbook()
    for row in [("n", "at"), *enumerate(times)]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    contract = qp.Contract(columns={"n": {}, "at": {"type": "time", "max": "18:00", "forbidden": ["07:05"]}})
    for data in (pl.DataFrame(rows), pa.Table.from_pylist(rows).to_pandas(), *tmp_path.iterdir()):
        counts = {check.name: check.failed_rows for check in qp.validate(data, contract).checks if check.column}
        assert counts == {"at_type": 0, "at_max": 1, "at_forbidden": 1}, data


def test_a_time_that_would_lose_something_is_of_another_type():
    def misfits(values, **keys):
        contract = qp.Contract(columns={"at": {"type": "time", **keys}}, read={"parse": True})
        return qp.validate(pa.table({"at": values}), contract).check("at_type").failed_rows

    assert misfits(["24:00", "12:00+01:00", "2024-01-01 12:00", "12:00:00.1234567", "12:60", "12:00"]) == 5
    assert misfits(["1:05 PM", "13:05", "infinity"], format="%I:%M %p") == 2
    assert misfits(pa.array([1, 1000], pa.time64("ns"))) == 1


def test_a_relative_bound_follows_the_clock():
    contract = qp.Contract(columns={"day": {"max": "today - 1d"}}, timezone="Pacific/Auckland", extra_columns="keep")
    failing = [qp.validate(SALES, contract, now=NOW - timedelta(hours=h)).check("day_max").failed_rows for h in (0, 2)]
    assert failing == [0, 1]
