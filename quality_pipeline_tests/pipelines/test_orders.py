"""The orders pipeline, tested as its author would: the calculation, the check, each table, then the whole."""

from pathlib import Path

import pandas as pd
import pytest

from quality_pipeline.pipelines import orders
from quality_pipeline.pipelines.orders.assets import AmountBounds, amount_within_bounds
from quality_pipeline.pipelines.orders.calculations import clean_orders
from quality_pipeline.testing import (
    assert_idempotent,
    assert_rejected,
    assert_tables_equal,
    distinct_values_in_column,
    duplicates_in_column,
    exists_row_where,
)

ORDERS = Path(orders.__file__).parent
CUSTOMERS = [{"customer_id": 1, "country": "NL"}]


def order(order_id, **changes):
    usual = {"customer_id": 1, "amount": 10.0, "status": "paid", "ordered_at": "2024-03-28 09:00"}
    return {"order_id": order_id, **usual, **changes}


def a_day(**last):
    """As few orders as a day may have."""
    return [*(order(number) for number in range(1, 10)), order(10, **last)]


@pytest.mark.parametrize(
    ("raw", "clean"),
    [
        pytest.param([order(None), order(2, customer_id=None), order(3)], [order(3)], id="needs both ids"),
        pytest.param([order(1), order(1, amount=99.0)], [order(1)], id="keeps the first copy"),
        pytest.param([order(1, amount=-5.0)], [order(1, amount=0.0)], id="clips a negative amount"),
    ],
)
def test_cleaning(raw, clean):
    assert_tables_equal(clean_orders(pd.DataFrame(raw)), clean)


def test_the_bounds_check_marks_the_valid_rows():
    amounts = pd.DataFrame({"amount": [-0.01, 0, 50, 50.01]})
    assert amount_within_bounds(amounts, AmountBounds(max_amount=50)).tolist() == [False, True, True, False]


def test_revenue_is_summed_by_day(materialize):
    rows = [
        {"amount": 0.10, "ordered_at": "2024-03-28 00:00"},
        {"amount": 0.20, "ordered_at": "2024-03-28 23:59"},
        {"amount": 5.00, "ordered_at": "2024-03-29 00:00"},
    ]
    run = materialize(ORDERS, "daily_revenue", inputs={"customer_orders": rows})
    assert_tables_equal(
        run["daily_revenue"], {"day": ["2024-03-28", "2024-03-29"], "orders": [2, 1], "revenue": [0.3, 5]}
    )


def test_an_order_of_an_unknown_customer_is_rejected(materialize):
    run = materialize(ORDERS, "orders", inputs={"raw_orders": a_day(customer_id=2), "customers": CUSTOMERS})
    assert_rejected(run, by="customer_id_references")


@pytest.mark.integration
def test_the_ceiling_is_configurable_and_a_rejection_keeps_the_good_day(materialize):
    run = materialize(ORDERS, "orders", inputs={"raw_orders": a_day(), "customers": CUSTOMERS})
    run = run.again(inputs={"raw_orders": a_day(amount=60.0)}, config={"orders": {"max_amount": 50}})
    assert_rejected(run, by="amount_within_bounds")
    assert not exists_row_where(run["orders"], "amount > 50")


@pytest.mark.integration
def test_a_join_that_fans_out_is_rejected(materialize):
    run = materialize(ORDERS, "customer_orders", inputs={"orders": [order(1)], "customers": CUSTOMERS * 2})
    assert_rejected(run, by="order_id_unique")


@pytest.mark.integration
@pytest.mark.slow
def test_the_day_that_the_clocks_change_from_its_own_file(materialize):
    run = materialize(ORDERS, partition="2024-03-31")
    assert duplicates_in_column(run["raw_orders"], "order_id")
    assert not duplicates_in_column(run["orders"], "order_id")
    assert distinct_values_in_column(run["daily_revenue"], "day") == {pd.Timestamp("2024-03-31")}
    assert_idempotent(run)
