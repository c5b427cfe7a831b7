"""How many queries an audit takes, and that its scratch space changes no answer."""

import logging
import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import quality_pipeline as qp
from quality_pipeline.audit.audit import audit
from quality_pipeline.audit.context import AuditContext
from quality_pipeline.audit.validate import read_data
from quality_pipeline.engines.duckdb import repeats
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.duckdb.settings import Thresholds
from quality_pipeline.sources.frames import read_frame
from quality_pipeline_tests.audit.shortcuts import TINY, validate_with


@pytest.fixture
def scans(caplog):
    def scans(data, thresholds=None, **contract):
        caplog.clear()
        with caplog.at_level(logging.DEBUG, "quality_pipeline.sql"):
            result = validate_with(thresholds, data, qp.Contract(**contract))
        return result, [
            sql for sql in caplog.messages if sql.startswith(("SELECT", "CREATE")) and "_schema(" not in sql
        ]

    return scans


@pytest.mark.parametrize("form", ["frame", "parquet", "csv"])
def test_row_rules_share_one_query_and_many_samples_two(scans, tmp_path, form):
    data = pa.table({f"c{index}": [1, 2, 3] for index in range(25)})
    if form == "parquet":
        pq.write_table(data, data := tmp_path / "t.parquet")
    elif form == "csv":
        data.to_pandas().to_csv(data := tmp_path / "t.csv", index=False)

    def columns(most):
        return {f"c{index}": {"type": "integer", "required": True, "max": most} for index in range(25)}

    passed, queries = scans(data, columns=columns(3))
    assert passed.ok and len(queries) == (1 if form == "parquet" else 0)
    failed, queries = scans(data, columns=columns(1))
    assert [row["c7"] for row in failed.check("c7_max").sample] == [2, 3]
    assert len(queries) == {"frame": 0, "csv": 1, "parquet": 3}[form]


def test_a_key_takes_one_scan_and_more_only_to_confirm_and_show_repeats(scans):
    for keys, repeated, count in ([1], 0, 1), ([1, 1], 2, 2):
        result, queries = scans(pa.table({"id": keys}), TINY, columns={"id": {"required": True, "unique": True}})
        assert (result.check("id_unique").failed_rows, len(queries)) == (repeated, count)


def test_quarantine_evaluates_a_pattern_no_more_often_for_a_key(caplog):
    columns = {"id": {"unique": True}, "code": {"pattern": "[a-z]+"}}
    contract = qp.Contract(columns=columns, on_failure="quarantine", max_quarantined="100%")
    with caplog.at_level(logging.DEBUG, "quality_pipeline.sql"):
        rows = pa.table({"id": [1, 1, 2, 2], "code": ["a", "b", "c", "#"]})
        result = validate_with(Thresholds(remembered_rows=0), rows, contract)
    assert result.quarantined == 3
    assert sum("[a-z]+" in sql for sql in caplog.messages) == 1  # to set aside


@pytest.mark.parametrize("spread", [3, 5_000, 2**63])
def test_repeats_are_those_that_counting_finds(spread):
    hashes = np.random.default_rng(1).integers(spread, size=3_000, dtype=np.uint64)
    found = repeats.repeats(pa.table({"h": hashes}).to_batches(700), 256)
    values, copies = np.unique(hashes, return_counts=True)
    assert sorted(value for batch in found for value in batch["h"].to_pylist()) == values[copies > 1].tolist()


def test_a_repeat_is_found_whatever_its_upper_bits():
    hashes = np.random.default_rng(2).integers(2**64, size=3_000, dtype=np.uint64)
    found = repeats.repeats(pa.table({"h": np.append(hashes, hashes[::7])}).to_batches(700), 1 << 20)
    assert {value for batch in found for value in batch["h"].to_pylist()} == set(hashes[::7] & repeats.KEPT_BITS)


def test_a_temporary_folder_that_cannot_be_used_is_named(tmp_path, monkeypatch):
    (path := tmp_path / "t.csv").write_text("id\n" + "1234567\n" * 100)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(qp.QualityPipelineError, match="temporary folder.*TMPDIR"):
        validate_with(TINY, path, qp.Contract(columns={"id": {"type": "integer"}}))


@pytest.mark.parametrize("parents", [[-(2**63), 2 - 2**63], [2**63 - 3, 2**63 - 1], [-1, 1, None], [0, 2**62], [None]])
def test_integer_references_hold_at_the_ends_of_the_range(parents):
    children = [-(2**63), 1 - 2**63, -2, -1, 0, 1, 2, 2**63 - 2, 2**63 - 1, None]
    contract = qp.Contract(columns={"id": {"type": "integer", "references": "parent.id"}})
    parent = pa.table({"id": pa.array(parents, pa.int64())})
    result = qp.validate(pa.table({"id": children}), contract, references={"parent": parent})
    assert result.check("id_references").failed_rows == len(set(children) - {None, *parents})


@pytest.mark.integration
def test_a_long_list_of_allowed_values_shuffles_neither_sample_nor_rows():
    codes = np.where(np.arange(1_000_000) % 100_000 == 99_999, 99, 1)
    table = pa.table({"id": np.arange(len(codes)), "code": codes})
    contract = qp.Contract(
        columns={"id": {"max": 999_998}, "code": {"allowed": list(range(9))}}, on_failure="quarantine"
    )
    with DuckDB(thresholds=Thresholds(most_bit_sets=0)) as engine:
        found = audit(read_frame(engine, table, "t"), contract, AuditContext(table="t", parents=None))
        assert np.array_equal(engine.stream(found.accepted).read_all()["id"], np.flatnonzero(codes == 1))
    sample = qp.validate(table, contract).check("code_allowed").sample
    assert [row["id"] for row in sample] == np.flatnonzero(codes == 99)[:5].tolist()


@pytest.mark.parametrize("listed", [4, 5, 16, 17])
def test_allowed_texts_are_judged_alike_however_many_they_are(listed):
    allowed = ["it's", "a,b", "É", "[x]", *map(str, range(listed - 4))]
    codes = pa.table({"code": [*allowed, "IT'S", "", None, "é", "a"]})
    found = qp.validate(codes, qp.Contract(columns={"code": {"allowed": allowed}})).check("code_allowed")
    assert (found.failed_rows, [row["code"] for row in found.sample]) == (3, ["IT'S", "é", "a"])


def test_quarantine_copies_no_rows_however_many_files_and_rows_there_are(tmp_path, caplog):
    ids = {name: [(n * 7 + len(name)) % 45 if n % 4 else -n - 1 for n in range(12)] for name in ("a", "B's", "é,é,")}
    for name, values in ids.items():
        pq.write_table(pa.table({"id": values}), tmp_path / f"{name}.parquet")
    contract = qp.Contract(columns={"id": {"min": 0, "unique": True}}, on_failure="quarantine")
    every = [value for name in sorted(ids) for value in ids[name]]
    with (
        DuckDB(thresholds=Thresholds(bit_set_rows=2, remembered_rows=0)) as engine,
        caplog.at_level("DEBUG", "quality_pipeline.sql"),
    ):
        rows = read_data(engine, str(tmp_path / "*.parquet"), contract, "t")
        found = audit(rows, contract, AuditContext(table="t", parents=None))
        kept = engine.stream(found.accepted).read_all()["id"].to_pylist()
    assert sorted(kept) == sorted(value for value in every if value >= 0 and every.count(value) == 1)
    assert 9 < found.quarantined == len(every) - len(kept)
    assert not [line for line in caplog.messages if line.startswith("CREATE TEMP TABLE") and "AS SELECT *" in line]


@pytest.mark.parametrize(("files", "bit_sets"), [(2, 2), (12, 0)])
def test_the_rows_of_many_small_files_are_judged_again_rather_than_noted(tmp_path, caplog, files, bit_sets):
    for number in range(files):
        pq.write_table(pa.table({"id": [-1, *range(60 // files - 1)]}), tmp_path / f"{number}.parquet")
    contract = qp.Contract(columns={"id": {"min": 0}}, on_failure="quarantine", max_quarantined="100%")
    with caplog.at_level("DEBUG", "quality_pipeline.sql"):
        result = validate_with(Thresholds(remembered_rows=10), str(tmp_path / "*.parquet"), contract)
    assert (result.quarantined, "".join(caplog.messages).count("SET VARIABLE")) == (files, bit_sets)


def test_a_rule_that_gives_another_verdict_each_time_sets_rows_aside_once():
    contract = qp.Contract(checks=[{"expect": "id < 0 OR random() < 0.5", "name": "luck"}], on_failure="quarantine")
    with DuckDB() as engine:
        found = audit(
            read_frame(engine, pa.table({"id": range(200)}), "t"), contract, AuditContext(table="t", parents=None)
        )
        kept, aside = (engine.stream(rows).read_all()["id"].to_pylist() for rows in (found.accepted, found.quarantine))
    assert sorted(kept + aside) == list(range(200)) and len(aside) == found.quarantined
