"""The pipeline's Python tables."""

import pandas as pd

import quality_pipeline as qp

from .calculations import multiply_scores


@qp.table
def multiplied_scores(clean_scores: pd.DataFrame) -> pd.DataFrame:
    """The clean scores, each with its multiple."""
    return multiply_scores(clean_scores)
