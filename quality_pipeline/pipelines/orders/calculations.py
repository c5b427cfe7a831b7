"""Pure functions of frames, which need no store and no Dagster to test."""

import pandas as pd


def clean_orders(raw: pd.DataFrame) -> pd.DataFrame:
    """Orders that have both ids, each once as first exported, with negative amounts clipped to 0."""
    orders = raw.dropna(subset=["order_id", "customer_id"]).drop_duplicates("order_id")
    return orders.assign(amount=orders["amount"].clip(lower=0)).reset_index(drop=True)
