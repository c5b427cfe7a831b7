import random
from datetime import UTC, date, datetime, timedelta

import pandas as pd
import pytest

import quality_pipeline as qp
from quality_pipeline.contracts.partitions import Window
from quality_pipeline.contracts.rule import EvaluationTime, Observation
from quality_pipeline.errors import ContractError
from quality_pipeline.gate.metric_history import LOOKBACK

MONDAY = datetime(2024, 1, 1, tzinfo=UTC)


class Watch:
    """A rule that is shown one value a day, and keeps its history as a store would."""

    def __init__(self, values=(), *, daily=False, **options):
        self.rule = qp.Contract(checks=[{"steady": "count(*)", **options}]).rules[-1]
        self.daily, self.seen, self.now = daily, [], MONDAY
        self.flagged = [value for value in values if not self.add(value)]

    def judge(self, value):
        window = Window("", self.now, self.now + timedelta(days=1)) if self.daily else None
        recent = [seen for seen in self.seen[-LOOKBACK:] if (self.now - seen.when).days <= LOOKBACK]
        return self.rule.judge(value, EvaluationTime(self.now, "UTC", window, lambda _: recent))

    def add(self, value):
        passed, _ = self.judge(value)
        self.seen.append(Observation(self.now, value, not passed))
        self.now += timedelta(days=1)
        return passed


def test_it_is_silent_until_it_has_seven_values():
    watch = Watch([100, 101, 99, 102, 98, 100])
    assert watch.judge(5) == (
        True,
        "the number of rows is 5; still learning, with 6 of the 7 earlier values that it needs",
    )
    watch.add(101)
    assert not watch.judge(5)[0]


@pytest.mark.parametrize(("level", "low", "high"), [(0, -1, 1), (3, 2, 4), (1000, 900, 1100)])
def test_a_constant_history_allows_a_small_change_and_applies_the_range_that_it_states(level, low, high):
    watch = Watch([level] * 10)
    assert watch.judge(high) == (True, f"the number of rows is {high:,}; expected {low:,} to {high:,}")
    assert [watch.judge(value)[0] for value in (low - 1, low, high + 1)] == [False, True, False]


def test_a_share_that_was_always_one_may_not_drop_to_a_half():
    assert Watch([1.0] * 10).judge(0.5)[1].startswith("the number of rows is 0.5; expected 0.9 to 1.1.")


def test_negative_measures_and_nothing_to_measure():
    watch = Watch([-50.5, -49.0, -51.0, -50.0, -48.5, -52.0, -50.2])
    assert [watch.judge(value)[0] for value in (-47.0, 50.0, None, float("inf"))] == [True, False, False, False]


def test_an_outlier_met_while_learning_does_not_widen_the_range():
    assert not Watch([100, 101, 90_000, 99, 102, 98, 100]).judge(300)[0]


def test_a_day_is_judged_by_its_weekday():
    watch = Watch([1000, 1010, 990, 1005, 995, 100, 100] * 4, daily=True)
    assert not watch.flagged
    assert "is 100; expected 900 to 1,100 on a Monday" in watch.judge(100)[1]
    watch.now += timedelta(days=5)
    assert (watch.judge(100)[0], watch.judge(1000)[0]) == (True, False)


def test_growth_is_followed():
    watch = Watch(round(1000 * 1.02**day) for day in range(100))
    assert not watch.flagged and not watch.judge(1000)[0]


def test_a_lasting_change_is_flagged_until_the_old_level_is_out_of_sight_or_since_is_set():
    values = [100] * 10 + [500 + day % 2 for day in range(70)]
    assert len(Watch(values).flagged) == LOOKBACK - 6
    assert Watch(values[:15]).judge(500)[1].endswith("give the rule `since: 2024-01-11`")
    told = Watch(values[:20], since="2024-01-11")
    assert not told.flagged and not told.judge(100)[0]


@pytest.mark.slow
@pytest.mark.parametrize("daily", [True, False])
@pytest.mark.parametrize(
    "draw",
    [
        lambda noise, day: noise.gauss(1000, 100),
        lambda noise, day: 1000 * noise.lognormvariate(0, 0.3),
        lambda noise, day: sum(noise.random() < 0.05 for _ in range(100)),
        lambda noise, day: 1.01**day * noise.gauss(1000, 30),
    ],
    ids=["normal", "skewed", "small counts", "growing"],
)
def test_noise_alone_is_rarely_flagged(draw, daily):
    noise = random.Random(1)
    flagged = sum(len(Watch((round(draw(noise, day)) for day in range(150)), daily=daily).flagged) for _ in range(20))
    print(flagged, "of 3,000")
    assert flagged <= 30


@pytest.mark.slow
def test_the_retail_days(shared_data):
    watch, judged, alarms, tenths, triples = Watch(daily=True), 0, [], 0, 0
    for file in sorted((shared_data / "online-retail").glob("*.csv")):
        watch.now, rows = datetime.fromisoformat(file.stem).replace(tzinfo=UTC), len(pd.read_csv(file))
        judged += "expected" in watch.judge(rows)[1]
        tenths += not watch.judge(rows // 10)[0]
        triples += not watch.judge(rows * 3)[0]
        alarms += [] if watch.add(rows) else [date.fromisoformat(file.stem)]
    print(judged, alarms, tenths, triples)
    assert (judged, len(alarms), tenths, triples) == (287, 4, 286, 221)


def test_without_a_store_it_passes_and_says_why():
    result = qp.validate(pd.DataFrame({"a": [1]}), qp.Contract(checks=[{"steady": "count(*)"}]))
    assert result.check("steady").status == "passed" and "not judged" in result.check("steady").message


@pytest.mark.parametrize(
    ("check", "fix"),
    [
        ({"steady": "amount"}, "expected an aggregate"),
        ({"steady": "count(*)", "since": "March"}, "Write 2024-01-31"),
        ({"steady": "count(*)", "on_failure": "quarantine"}, "cannot quarantine"),
    ],
)
def test_a_wrong_declaration_is_refused(check, fix):
    with pytest.raises(ContractError, match=fix):
        qp.Contract(checks=[check])


def test_it_comes_back_from_odcs(tmp_path):
    contract = qp.Contract(columns={"a": {"type": "integer"}}, checks=[{"steady": "sum(a)", "since": "2024-01-31"}])
    (tmp_path / "t.yml").write_text(contract.to_odcs("t").text)
    assert qp.Contract.load(tmp_path / "t.yml").rules == contract.rules
