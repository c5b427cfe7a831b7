"""The music store's tables and SQL checks, on a few rows that stand in for its database."""

from pathlib import Path

import pytest

from quality_pipeline.pipelines import music_store
from quality_pipeline.testing import assert_idempotent, assert_rejected, assert_tables_equal

MUSIC_STORE = Path(music_store.__file__).parent
TRACKS = [{"TrackId": 1, "Name": "Hit", "UnitPrice": 0.99}, {"TrackId": 2, "Name": "Flop", "UnitPrice": 0.99}]
INVOICES = [{"InvoiceId": 1, "BillingCountry": "Norway", "Total": 2.97}]


def line(number, **changes):
    return {"InvoiceLineId": number, "InvoiceId": 1, "TrackId": 1, "UnitPrice": 0.99, "Quantity": 1, **changes}


def test_a_track_that_never_sold_is_kept(materialize):
    lines = [line(1), line(2, Quantity=2)]
    run = materialize(MUSIC_STORE, "track_sales", inputs={"tracks": TRACKS, "invoice_lines": lines})
    expected = {"TrackId": [1, 2], "Name": ["Hit", "Flop"], "Sold": [3, 0], "Revenue": [2.97, 0]}
    assert_tables_equal(run["track_sales"], expected)


@pytest.mark.integration
def test_an_invoice_counts_once_however_many_lines_it_has(materialize):
    inputs = {"invoices": INVOICES, "invoice_lines": [line(1), line(2, Quantity=2)]}
    run = materialize(MUSIC_STORE, "country_sales", inputs=inputs)
    assert_tables_equal(
        run["country_sales"], [{"BillingCountry": "Norway", "Invoices": 1, "InvoiceLines": 2, "Total": 2.97}]
    )
    assert_idempotent(run)


@pytest.mark.integration
def test_an_invoice_without_lines_breaks_the_reconciliation(materialize):
    inputs = {"invoices": [*INVOICES, {**INVOICES[0], "InvoiceId": 2}], "invoice_lines": [line(1)]}
    assert_rejected(materialize(MUSIC_STORE, "country_sales", inputs=inputs), by="counts_reconcile")


@pytest.mark.integration
@pytest.mark.parametrize(
    ("fault", "check"), [({"UnitPrice": 1.99}, "prices_match"), ({"TrackId": 3}, "TrackId_references")]
)
def test_a_wrong_line_is_rejected(materialize, fault, check):
    inputs = {"tracks": TRACKS, "invoices": INVOICES, "invoice_lines": [line(1, **fault)]}
    assert_rejected(materialize(MUSIC_STORE, "invoice_lines", inputs=inputs), by=check)
