"""A table that the format's own library wrote gets the oracle's verdicts, and so does the copy that is published."""

import itertools

import pytest
from hypothesis import given, settings

import quality_pipeline as qp
from quality_pipeline.stores.store import Change, Write
from quality_pipeline_tests.audit.cases import NOW, PARENT, cases
from quality_pipeline_tests.audit.oracle import expected, verdicts
from quality_pipeline_tests.stores.lake import clients

pytestmark = pytest.mark.slow

NUMBERS = itertools.count()


@settings(max_examples=15)
@given(case=cases())
def test_open_tables_agree_with_the_oracle(lake, case):
    theirs, ours = f"theirs_{next(NUMBERS)}", f"ours_{next(NUMBERS)}"
    clients.create(lake.url, theirs, case.arrow())
    with lake.store.lock(ours), lake.store.session() as session:
        if not session.exists("parent"):
            clients.create(lake.url, "parent", PARENT)
        session.commit(Change([Write(ours, session.require(theirs))]))
    for name in (theirs, ours):
        result = qp.validate(lake.store, qp.Contract(**case.contract), name=name, now=NOW)
        assert verdicts(result) == expected(case, PARENT, NOW), name
    assert clients.polars(lake.url, ours).collect().height == clients.read(lake.url, ours).num_rows == len(case.rows)
