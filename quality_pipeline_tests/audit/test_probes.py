import dagster as dg
import pandas as pd
import pytest

import quality_pipeline as qp
from quality_pipeline_tests.folders import Folder

FILES = {
    "sales.csv": """
        id,Shop,amount,weight,sold_on
        1,north,10.50,1.5,2024-01-02
        2,north,-3.00,,2024-01-01
        2,O'Hare,,2.5,
        3,,10.50,,2024-01-02
        3,,7.25,0.5,2024-01-03
    """,
    "sales.yml": """
        source: sales.csv
        columns:
          id: {type: integer}
          Shop: {type: string}
          amount: {type: "decimal(8,2)"}
          weight: {type: float}
          sold_on: {type: date}
    """,
}


@pytest.mark.integration
def test_a_frame_and_a_table_of_any_store_give_the_same_answers(tmp_path, store_url):
    folder = Folder(tmp_path, store_url).write(FILES)
    folder.build()
    table = folder.store.table("sales")
    for data in (table, table.read()):
        assert qp.nulls_in_columns(data) == {"Shop": 2, "amount": 1, "weight": 2, "sold_on": 1}
        assert qp.range_in_column(data, "amount") == (-3.0, 10.5)
        assert qp.range_in_column(data, "sold_on") == (pd.Timestamp("2024-01-01"), pd.Timestamp("2024-01-03"))
        assert qp.distinct_values_in_column(data, "shop") == {"north", "O'Hare"}
        assert qp.duplicates_in_column(data, "amount") == {10.5: 2}
        assert qp.duplicates_in_column(data, ["id", "Shop"]) == {(3, None): 2}
        assert qp.exists_row_where(data, "id / 2 = 1.5", amount=7.25, shop=None)
        assert not qp.exists_row_where(data, shop="O'Hare", id=1)
    assert table.where("amount > 0").sql("SELECT sum(amount) AS total FROM sales").total.tolist() == [28.25]
    assert (len(table), table.columns["amount"]) == (5, "decimal(8,2)")


@pytest.mark.integration
def test_a_plain_asset_can_take_a_handle(tmp_path):
    @dg.asset
    def numbers() -> pd.DataFrame:
        return pd.DataFrame({"n": [1, 2, 3]})

    @dg.asset
    def large(numbers: qp.Table) -> pd.DataFrame:
        return numbers.sql("SELECT n FROM numbers WHERE n > 2")

    manager = qp.StoreIOManager(url=f"duckdb:///{tmp_path / 'store.duckdb'}")
    dg.materialize([numbers, large], resources={"io_manager": manager})
    assert manager.open().read("large").n.tolist() == [3]


def test_nan_and_empty_text_are_missing():
    frame = pd.DataFrame({"a": [float("nan"), float("nan")], "b": ["", ""], "c": [1, 2]})
    assert qp.nulls_in_columns(frame) == {"a": 2, "b": 2}
    assert not qp.nulls_in_columns(frame, "c")
    assert qp.range_in_column(frame, "a") == (None, None)
    assert not qp.duplicates_in_column(frame, "b")


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda frame: qp.nulls_in_columns(frame, ["nane"]), "no column `nane`. Did you mean `name`"),
        (lambda frame: qp.range_in_column(frame, "name"), "holds string, which has no range"),
        (lambda frame: qp.exists_row_where(frame, "TRUE); DROP TABLE frame; SELECT (1"), "exactly one SELECT"),
    ],
)
def test_a_wrong_question_is_refused(ask, message):
    with pytest.raises(qp.QualityPipelineError, match=message):
        ask(pd.DataFrame({"name": ["a"]}))


@pytest.mark.integration
@pytest.mark.slow
def test_functions_take_handles_on_the_candidate_and_on_their_inputs(tmp_path, store_url):
    assets = """
        @qp.table
        def totals(sales: qp.Table):
            return sales.select("SELECT id, count(*) AS n FROM sales GROUP BY id")

        @qp.check("totals", on_failure="warn")
        def sold_once(totals: qp.Table):
            return totals.where("n > 1 AND id IN (SELECT id FROM sales)")

        @qp.check("totals", on_failure="warn")
        def named_shops(totals: qp.Table, sales: qp.Table):
            return totals.where("id IN (SELECT id FROM sales WHERE shop IS NULL)")

        @qp.check("totals")
        def complete(totals: qp.Table) -> bool:
            return not qp.nulls_in_columns(totals)
    """
    result = Folder(tmp_path, store_url).write(FILES | {"assets.py": assets}).build()["totals"]
    assert "reads only the tables that its function takes" in result.check("sold_once").message
    assert (result.check("named_shops").failed_rows, result.check("named_shops").sample) == (1, [{"id": 3, "n": 2}])
    assert result.check("complete").status == "passed"
