"""The pipeline's Python tables and checks."""

import dagster as dg
import pandas as pd

import quality_pipeline as qp

from .calculations import clean_orders


class AmountBounds(dg.Config):
    max_amount: float = 100_000


@qp.table
def orders(raw_orders: pd.DataFrame) -> pd.DataFrame:
    return clean_orders(raw_orders)


@qp.check("orders")
def amount_within_bounds(orders: pd.DataFrame, config: AmountBounds) -> pd.Series:
    """Every amount lies between 0 and `max_amount`."""
    return orders["amount"].between(0, config.max_amount)
