import csv

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import quality_pipeline as qp

pytestmark = pytest.mark.integration

CONTRACT = qp.Contract(
    columns={
        "id": {"type": "integer", "min": 0, "unique": True},
        "=note": {"max_length": 3, "sensitive": False},
        "email": {"sensitive": True},
    }
)


@pytest.fixture
def orders(tmp_path):
    path = tmp_path / "orders.csv"
    path.write_text(
        "id,=note,email\n1,ok,kim@a\n\n-5.0,=1+1,kim@b\n 1 ,@x,kim@c\n2.6,-é,kim@d\n7,,kim@e\n,,\n", "utf-8"
    )
    return path


def test_csv_has_every_offender_as_typed_and_runs_no_formula(orders):
    qp.validate(orders, CONTRACT, failed_rows=orders.with_name("bad.csv"))
    text = orders.with_name("bad.csv").read_text("utf-8")
    assert text.startswith("\ufeff")
    assert list(csv.reader(text[1:].splitlines())) == [
        ["_line", "id", "'=note", "email", "_failed_checks"],
        ["2", "1", "ok", "***", "id_unique"],
        ["4", "-5.0", "'=1+1", "***", "id_min,_note_max_length"],
        ["5", "1", "'@x", "***", "id_unique"],
        ["6", "***", "'-é", "***", "id_type"],
    ]


def test_parquet_keeps_values_unchanged_and_a_clean_run_empties_it(tmp_path):
    target, frame = tmp_path / "bad.parquet", pa.table({"id": [1, -1], "=note": ["a", "=1"], "email": ["k", "k"]})
    qp.validate(frame, CONTRACT, failed_rows=target)
    assert pq.read_table(target).to_pylist() == [
        {"_row": 1, "id": -1, "=note": "=1", "email": "***", "_failed_checks": "id_min"}
    ]
    qp.validate(frame[:1], CONTRACT, failed_rows=target)
    assert pq.read_table(target).num_rows == 0
    assert list(tmp_path.iterdir()) == [target]


def test_an_input_is_never_overwritten(orders):
    before, link = orders.read_bytes(), orders.with_name("link.csv")
    link.symlink_to(orders)
    for data, parents in ((orders.with_name("o*.csv"), {}), (pa.table({"id": [1]}), {"parent": orders})):
        with pytest.raises(qp.QualityPipelineError, match="would overwrite"):
            qp.validate(data, CONTRACT, references=parents, failed_rows=link)
    assert orders.read_bytes() == before


def test_each_checks_sql_selects_its_offenders_from_the_file(orders):
    failures = qp.validate(orders, CONTRACT).failures
    with duckdb.connect() as connection:
        assert [len(connection.sql(check.sql).fetchall()) for check in failures] == [1, 1, 2, 1]


@pytest.mark.parametrize("swapped", ["kim@b,Kim,2", "2,kim@b,Kim"])
@pytest.mark.parametrize("copies", [1, 7])
def test_a_row_with_swapped_cells_shows_no_text(tmp_path, swapped, copies):
    columns = {"id": {"type": "integer", "min": 0}, "name": {"max_length": 3}, "email": {"sensitive": True}}
    columns["email"]["pattern"] = ".+@.+"
    (path := tmp_path / "t.csv").write_text("id,name,email\n-1,Ann,ann@a\n" + f"{swapped}\n" * copies)
    result = qp.validate(path, qp.Contract(columns=columns), failed_rows=tmp_path / "bad.csv")
    written = (tmp_path / "bad.csv").read_text("utf-8")
    assert "kim@b" not in f"{result}{written}" and "Ann" in written
    assert result.check("id_min").sample[0]["name"] == ("Ann" if copies == 1 else "***")


def test_the_terms_of_a_rule_on_a_sensitive_column_are_not_shown():
    pay = {
        "type": "integer",
        "sensitive": True,
        "allowed": [731001],
        "max": {"value": 731002, "on_failure": "quarantine"},
    }
    checks = [{"expect": "pay <> 731003"}, {"metric": "max(pay)", "max": 731004}, {"unique": ["id"]}]
    contract = qp.Contract(columns={"id": {}, "pay": pay}, checks=checks)
    result = qp.validate(pa.table({"id": [1, 1, 2], "pay": [5, 5, 731003]}), contract)
    assert "731" not in str(result.checks)
    assert result.check("pay_max").message == "1 of the rows break the `max` rule on pay; they are quarantined"


def test_a_sensitive_column_under_another_name_or_none_is_not_shown(tmp_path):
    (path := tmp_path / "t.csv").write_text("id,e-mail\n-1,kim@a\n")
    result = qp.validate(path, CONTRACT, failed_rows=tmp_path / "bad.csv")
    assert result.check("id_min").sample == [{"_line": 2, "id": -1, "e-mail": "***"}]
    assert "kim" not in (tmp_path / "bad.csv").read_text("utf-8")
    path.write_text("-1,kim@a\n")
    with pytest.raises(qp.QualityPipelineError, match="none of the contract's columns") as raised:
        qp.validate(path, CONTRACT)
    assert "kim@a" not in str(raised.value)
