"""Pure functions of frames, which need no store and no Dagster to test."""

import pandas as pd

FACTOR = 42


def multiply_scores(scores: pd.DataFrame) -> pd.DataFrame:
    return scores.assign(multiplied_score=scores["score"] * FACTOR)
