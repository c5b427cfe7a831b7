"""What Arrow answers for a frame or a wide file is what SQL answers for a copy of the same rows."""

import logging
import sys
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from pyarrow import csv

import quality_pipeline as qp
from quality_pipeline.audit.audit import audit
from quality_pipeline.audit.context import AuditContext
from quality_pipeline.audit.validate import read_data
from quality_pipeline.engines.duckdb.arrow_scans import SHAPED_ROWS
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.duckdb.settings import Thresholds
from quality_pipeline_tests.audit.shortcuts import validate_with
from quality_pipeline_tests.audit.test_value_counts import PATTERNS, TEXTS

pytestmark = pytest.mark.integration

NAN, INF = float("nan"), float("inf")
NUMBERS = ["0", "1", "-1", "1.5", "300", "9007199254740993", "9223372036854775807", "-9223372036854775809"]
MOMENTS = ["2024-01-01", "1969-12-31", "2024-01-01 00:00:00.5", "2024-01-02"]
AMOUNTS = ["0", "0.01", "-0.01", "1.50", "9999999999999999.99", "-9999999999999999.99"]
TIMES = [datetime(2024, 1, 1), datetime(1969, 12, 31), datetime(2024, 1, 2)]
WORDS = ["", " ", "\u3000\x85", " a", "a", "A", "é", "ééé", "ab", "a\n", "a\0"]
# An Arrow type, its values, the types that a contract may give it, and the terms of its rules.
COLUMNS = [
    (pa.int64(), [0, 1, -1, 2**53 + 1, 2**63 - 1, -(2**63)], ["integer", "float"], NUMBERS),
    (pa.int32(), [0, 1, -1, 300], ["integer", "float", "decimal(9,2)"], NUMBERS),
    (pa.uint8(), [0, 1, 255], ["integer"], NUMBERS),
    (pa.float64(), [0.0, -0.0, 1.5, NAN, INF, -INF, 2.0**63], ["float", "integer"], NUMBERS),
    (pa.float64(), [0.0, 1.0, -1.0, 2.0**60], ["integer"], NUMBERS),
    (pa.float32(), [0.1, 1.5, NAN], ["float"], ["0.1", "1.5"]),
    *(
        (pa.decimal128(digits, 2), [*map(Decimal, AMOUNTS)], [f"decimal({digits},2)"], [*NUMBERS, *AMOUNTS, "0.005"])
        for digits in (18, 19)
    ),
    (pa.date32(), [each.date() for each in TIMES] + [date.max], ["date", "timestamp"], MOMENTS),
    *((pa.timestamp(unit), TIMES, ["date", "timestamp"], MOMENTS) for unit in ("s", "ms", "us", "ns")),
    (pa.timestamp("us"), [*TIMES, datetime(2024, 1, 1, 0, 0, 0, 500_000)], ["date", "timestamp"], MOMENTS),
    (pa.timestamp("ns"), [0, 1, 1_000, 86_400 * 10**9], ["date", "timestamp"], MOMENTS),
    (pa.bool_(), [True, False], ["boolean"], ["true"]),
    *((kind, WORDS, ["string"], WORDS[3:]) for kind in (pa.string(), pa.large_string())),
]


@st.composite
def tables(draw):
    rows, arrays, columns = draw(st.integers(0, 14)), {}, {}
    for name in ("a", "B", "c"):
        kind, values, types, terms = draw(st.sampled_from(COLUMNS))
        some = draw(st.lists(st.sampled_from([None, *values]), min_size=1, max_size=4))
        cells = pa.array(draw(st.lists(st.sampled_from(some), min_size=rows + 3, max_size=rows + 3)), kind)[3:]
        cut = draw(st.integers(0, rows))
        arrays[name] = pa.chunked_array([cells[:cut], cells[cut:]])
        term = st.sampled_from(terms)
        rules = {"type": st.sampled_from(types), "required": st.just(True), "unique": st.just(True)}
        rules |= dict.fromkeys(("allowed", "forbidden"), st.lists(term, min_size=1, max_size=3, unique=True))
        if types == ["string"]:
            rules |= {"min_length": st.integers(1, 2), "max_length": st.integers(2, 3), "pattern": PATTERNS}
        elif types != ["boolean"]:
            rules[draw(st.sampled_from(["min", "max", "above", "below"]))] = term
        columns[name.lower()] = draw(st.fixed_dictionaries({}, optional=rules))
    on_failure = draw(st.sampled_from(["block", "quarantine"]))
    try:
        contract = qp.Contract(columns=columns, checks=[{"unique": ["a", "b"]}], on_failure=on_failure)
    except qp.ContractError:
        reject()
    return pa.table(arrays), contract


def audited(data, contract, *, copied=False):
    with DuckDB(thresholds=Thresholds(large_bytes=0, arrow_conditions=0)) as engine:
        rows = read_data(engine, data, contract, "t")
        rows = replace(rows, relation=engine.stage(rows.relation)) if copied else rows
        found = audit(rows, contract, AuditContext(table="t", parents=None, count_missing=True))
        kept = [engine.stream(each).read_all() for each in (found.accepted, found.quarantine) if each]
        texts = [(each.schema, [column.cast(pa.string()).to_pylist() for column in each.columns]) for each in kept]
        failing = {c.name: len(engine.fetch(c.sql.replace('"t"', rows.relation.sql))) for c in found.checks if c.sql}
    return [replace(check, sql=None) for check in found.checks], failing, found.missing, texts


def agrees_with_sql(data, contract):
    assert audited(data, contract) == audited(data, contract, copied=True)


@settings(max_examples=4)
@given(tables())
def test_a_frame_is_judged_as_its_copy_is(case):
    agrees_with_sql(*case)


@pytest.mark.slow
@settings(max_examples=120)
@given(case=tables(), as_file=st.booleans())
def test_many_frames_and_files_are_judged_as_their_copies_are(tmp_path_factory, case, as_file):
    data, contract = case
    if as_file:
        pq.write_table(data, data := tmp_path_factory.mktemp("file") / "t.parquet", row_group_size=4)
    agrees_with_sql(data, contract)


@pytest.mark.slow
@settings(max_examples=30)
@given(st.lists(PATTERNS, min_size=4, max_size=4), st.sampled_from([1, SHAPED_ROWS // len(TEXTS) + 2]))
def test_patterns_match_in_arrow_as_in_sql(patterns, copies):
    try:
        contract = qp.Contract(columns={f"c{index}": {"pattern": each} for index, each in enumerate(patterns)})
    except qp.ContractError:
        reject()
    agrees_with_sql(pa.table({name: pa.array(TEXTS * copies)[1:] for name in contract.columns}), contract)


@pytest.mark.slow
def test_the_same_characters_are_blank_in_arrow_and_in_sql():
    characters = [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000]
    for start in range(0, len(characters), 200_000):
        agrees_with_sql(
            pa.table({"c": characters[start : start + 200_000]}), qp.Contract(columns={"c": {"required": True}})
        )


@pytest.mark.parametrize("as_text", [False, True])
def test_bounds_and_lists_of_decimals_need_no_query(tmp_path, caplog, as_text):
    prices = ["1.50", "-0.01", "0.00", "0.01", None, "9999999999999999.99"]
    data = pa.table({"id": range(6), "price": pa.array(prices).cast(pa.decimal128(18, 2))})
    if as_text:
        csv.write_csv(data, data := tmp_path / "t.csv")
    rules = {"type": "decimal(18,2)", "required": True, "above": 0, "max": "1.5", "forbidden": ["0.01", "1.5"]}
    with caplog.at_level(logging.DEBUG, "quality_pipeline.sql"):
        result = qp.validate(data, qp.Contract(columns={"price": rules}))
    failing = [result.check(f"price_{rule}").failed_rows for rule in ("required", "above", "max", "forbidden")]
    assert failing == [1, 2, 1, 2]
    assert [row["price"] for row in result.check("price_above").sample] == ["-0.01", "0.00"]
    assert not [sql for sql in caplog.messages if "count(" in sql]


@pytest.mark.parametrize("repeats", [0, 3, 500])
def test_a_frame_of_several_batches_has_its_first_failing_rows_as_samples(repeats):
    numbers = np.arange(130_000)
    numbers[len(numbers) - repeats :] = np.arange(repeats)
    agrees_with_sql(pa.table({"n": numbers}), qp.Contract(columns={"n": {"unique": True, "max": 122_877}}))


def test_one_contract_is_planned_anew_for_other_types_and_other_days():
    contract = qp.Contract(columns={"n": {"max": 1}, "day": {"type": "date", "max": "today"}})

    def failing(number, day):
        frame = pa.table({"n": [number], "day": [date(2024, 1, 2)]})
        result = qp.validate(frame, contract, now=datetime.fromisoformat(f"2024-01-0{day}T12:00Z"))
        return [result.check(name).failed_rows for name in ("n_max", "day_max")]

    assert [failing(1, 1), failing(2, 2), failing(NAN, 1), failing(1.5, 2)] == [[0, 1], [1, 0], [0, 1], [1, 0]]


@pytest.mark.parametrize("large_rows", [0, 250_000])
def test_a_wide_file_has_the_samples_of_its_copy(tmp_path, caplog, large_rows):
    cells = np.random.default_rng(3).integers(20, size=(110, 60))
    table = pa.table(
        {f"c{index}": pa.array(row / 1 if index % 2 else row, mask=row == 7) for index, row in enumerate(cells)}
    )
    pq.write_table(table, path := tmp_path / "t.parquet", row_group_size=25)
    contract = qp.Contract(columns={name: {"max": 17} for name in table.column_names})
    with caplog.at_level(logging.DEBUG, "quality_pipeline.sql"):
        found = validate_with(Thresholds(large_rows=large_rows, large_bytes=0, arrow_conditions=0), path, contract)
    assert not any("> 17 AND" in sql for sql in caplog.messages)
    assert found.checks == validate_with(Thresholds(), path, contract).checks
    assert [found.check(f"{name}_max").failed_rows for name in table.column_names] == (cells > 17).sum(axis=1).tolist()


@pytest.mark.parametrize("name", ["_qp_row", "_qp_line"])
def test_a_column_may_have_the_name_of_a_locator(name):
    found = qp.validate(pa.table({name: [7, 8], "n": [1, 2]}), qp.Contract(columns={"n": {"max": 1}})).check("n_max")
    assert (found.failed_rows, [row["n"] for row in found.sample]) == (1, [2])
