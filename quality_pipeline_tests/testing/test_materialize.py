import subprocess
import sys

import pandas as pd
import pytest

import quality_pipeline as qp
from quality_pipeline.testing import assert_rejected, assert_tables_equal
from quality_pipeline_tests.folders import Folder

SHOP = {
    "sales.csv": "id,amount,note\n1,5,own\n",
    "sales.yml": """
        source: sales.csv
        columns:
          id: {type: integer, unique: true}
          amount: {type: float, min: {value: 0, on_failure: quarantine}}
          note: {type: string, required: true}
        max_quarantined: 50%
        export: out/sales.csv
    """,
    "big.sql": "SELECT id, amount FROM sales WHERE amount > 1",
    "total.sql": "SELECT sum(amount) AS total FROM big",
}
DAILY = """
    timezone: Europe/Amsterdam
    partitions: {every: day, column: at, start: 2024-01-01}
"""
DAYS = {
    "events.yml": DAILY + "    source: '{partition}.csv'\n    columns: {at: {type: timestamptz}}",
    "daily.sql": "SELECT min(e.at) AS at, count(*) AS n FROM events AS e",
    "daily.yml": DAILY,
    "monthly.sql": "SELECT min(d.at) AS at, sum(n) AS n FROM daily AS d",
    "monthly.yml": DAILY.replace("day", "month"),
}
EVENTS = {"at": ["2024-01-01T10:00Z", "2024-01-01T23:30Z", "2024-01-02T10:00Z"]}


@pytest.fixture
def shop(tmp_path):
    return Folder(tmp_path).write(SHOP)


def test_a_table_is_built_from_the_columns_that_matter(materialize, shop):
    run = materialize(shop.path, "big", inputs={"sales": [{"id": 1, "amount": 2}, {"id": 1, "amount": 0.5}]})
    assert [result.table for result in run.results] == ["big"]
    assert_tables_equal(run["big"], {"id": [1], "amount": [2]})


@pytest.mark.integration
class TestWholeRuns:
    def test_without_stand_ins_the_own_files_are_read_and_nothing_is_left_behind(self, materialize, shop):
        assert materialize(shop.path)["total"].total.tolist() == [5]
        assert {file.name for file in shop.path.iterdir()} == set(SHOP)

    @pytest.mark.parametrize("ending", ["csv", "parquet"])
    def test_a_file_stands_in_and_passes_the_gate(self, materialize, shop, ending):
        frame = pd.DataFrame({"id": [1, 2, 3], "amount": [2.0, 3.0, -1.0], "note": "x"})
        getattr(frame, f"to_{ending}")(file := shop.path / f"other.{ending}", index=False)
        run = materialize(shop.path, inputs={"sales": file})
        assert run["total"].total.tolist() == [5]
        assert run.quarantine("sales")._failed_checks.tolist() == ["amount_min"]
        assert run.check("sales", "amount_min").failed_rows == 1

    def test_a_rejection_blocks_all_below_it_and_keeps_the_last_good_rows(self, materialize, shop):
        twice = [{"id": 1, "amount": 2, "note": "x"}] * 2
        run = materialize(shop.path).again(inputs={"sales": twice})
        assert [result.outcome for result in run.results] == ["rejected", "blocked", "blocked"]
        assert run["sales"].note.tolist() == ["own"]
        with pytest.raises(AssertionError, match=r"(?s)total is not published.*id_unique: 2 of 2 rows"):
            materialize(shop.path, inputs={"sales": twice})["total"]

    def test_rows_go_to_their_partitions_and_a_month_does_without_the_other_days(self, materialize, tmp_path):
        run = materialize(Folder(tmp_path).write(DAYS).path, "monthly", inputs={"events": EVENTS})
        assert run["daily"].n.tolist() == [1, 2]
        assert run["monthly"].n.tolist() == [3]

    def test_a_named_partition_reads_its_own_rows_but_is_given_all_of_its_candidate(self, materialize, tmp_path):
        options = {"inputs": {"events": EVENTS}, "partition": "2024-01-02"}
        folder = Folder(tmp_path).write(DAYS).path
        assert materialize(folder, "daily", **options)["daily"].n.tolist() == [2]
        assert_rejected(materialize(folder, "events", **options), by="partition")

    def test_functions_get_configuration_context_and_resources(self, materialize, shop):
        assets = """
            import dagster as dg

            class Scale(dg.Config):
                factor: int = 1

            @qp.table
            def scaled(context, config: Scale, rates: dg.ResourceParam[dict]):
                start = context.partition_time_window.start
                context.log.info(context.partition_key)
                return pd.DataFrame({"at": [start], "n": [config.factor * rates["eur"]]})
        """
        shop.write({"assets.py": assets, "scaled.yml": DAILY})
        options = {"partition": "2024-01-02", "config": {"scaled": {"factor": 3}}}
        run = materialize(shop.path, "scaled", **options, resources={"rates": {"eur": 2}})
        assert_tables_equal(run["scaled"], [{"at": "2024-01-01T23:00Z", "n": 6}])
        with pytest.raises(qp.QualityPipelineError, match="tests get none of the configured ones"):
            materialize(shop.path, "scaled", **options)

    def test_no_way_leads_to_the_configured_store(self, materialize, shop, monkeypatch):
        shop.build()
        before = (shop.path / "warehouse.duckdb").read_bytes()
        monkeypatch.setenv("QUALITY_PIPELINE_STORE", shop.url)
        assets = f"""
            import os

            @qp.table
            def by_resource(sales: pd.DataFrame, duckdb: qp.DuckDBResource):
                with duckdb.get_connection() as connection:
                    connection.execute("CREATE TABLE marks AS SELECT 1 AS one")
                return qp.open_store(os.environ["QUALITY_PIPELINE_STORE"]).read("marks")

            @qp.table
            def by_url(sales: pd.DataFrame):
                qp.open_store("{shop.url}").drop("big")
        """
        shop.write({"assets.py": assets, "outside.yml": "external: true"})
        assert materialize(shop.path, "by_resource")["by_resource"].one.tolist() == [1]
        with pytest.raises(qp.QualityPipelineError, match="A test or sample must not open"):
            materialize(shop.path, "by_url")
        with pytest.raises(qp.QualityPipelineError, match="outside is read from a database"):
            materialize(shop.path, "outside")
        assert (shop.path / "warehouse.duckdb").read_bytes() == before

    def test_a_crash_is_raised_as_it_is(self, materialize, shop):
        shop.write({"assets.py": "@qp.table\ndef broken(sales): return sales['nope']"})
        with pytest.raises(KeyError, match="nope"):
            materialize(shop.path, "broken")

    def test_the_plugin_loads_nothing_heavy(self):
        heavy = "{'pandas', 'dagster', 'duckdb', 'sqlglot'} & set(sys.modules)"
        code = f"import sys, quality_pipeline.testing.plugin; sys.exit(str({heavy}) if {heavy} else 0)"
        subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": {"sale": []}}, "Did you mean `sales`"),
        ({"inputs": {"total": []}}, "Nothing that is built reads total"),
        ({"inputs": {"sales": [{"amuont": 1}]}}, "have a column `amuont`. Did you mean `amount`"),
        ({"inputs": {"sales": [{"amount": "much"}]}}, "(?s)stand in for sales do not fit it.*amount_type"),
        ({"config": {"big": {"limit": 1}}}, "big has no setting `limit`"),
        ({"partition": "2024-01-01"}, "None of these tables is partitioned"),
    ],
)
def test_a_mistake_in_the_test_is_named(materialize, shop, options, message):
    with pytest.raises(qp.QualityPipelineError, match=message):
        materialize(shop.path, "big", **options)
