"""The scores pipeline, tested as its author would: the calculation, each table, then the whole."""

from pathlib import Path

import pandas as pd
import pytest

from quality_pipeline.pipelines import scores
from quality_pipeline.pipelines.scores.assets import multiplied_scores
from quality_pipeline.pipelines.scores.calculations import multiply_scores
from quality_pipeline.testing import (
    assert_idempotent,
    assert_meets_contract,
    assert_rejected,
    assert_schema,
    assert_tables_equal,
    nulls_in_columns,
    range_in_column,
)

SCORES = Path(scores.__file__).parent


def test_scores_are_multiplied_by_42_in_a_new_frame():
    given = pd.DataFrame({"score": [0, 10]})
    assert multiply_scores(given).multiplied_score.tolist() == [0, 420]
    assert list(given) == ["score"]


def test_the_table_function_is_a_plain_callable_that_meets_its_contract():
    rows = multiplied_scores(pd.DataFrame({"age": [21, 80], "score": [0, 10]}))
    assert_schema(rows, SCORES / "multiplied_scores.yml")
    assert_meets_contract(rows, SCORES / "multiplied_scores.yml")


def test_corrupt_ages_and_missing_scores_are_filtered(materialize):
    raw = {"age": [30, -42, 40], "score": [5, 5, None]}
    run = materialize(SCORES, "clean_scores", inputs={"raw_scores": raw})
    assert_tables_equal(run["clean_scores"], [{"age": 30, "score": 5}])


def test_more_corrupt_ages_than_usual_are_rejected(materialize):
    raw = {"age": [-42] * 2 + [30] * 8, "score": [5] * 10}
    assert_rejected(materialize(SCORES, "raw_scores", inputs={"raw_scores": raw}), by="age_min")


@pytest.mark.integration
def test_the_pipeline_on_its_own_file(materialize):
    run = materialize(SCORES)
    assert nulls_in_columns(run["raw_scores"]).keys() == {"score"}
    assert not nulls_in_columns(run["multiplied_scores"])
    assert range_in_column(run["multiplied_scores"], "multiplied_score") == (0, 420)
    assert_idempotent(run)
