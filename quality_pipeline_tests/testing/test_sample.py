import json

import pytest
from click.testing import CliRunner

from quality_pipeline.cli.main import main
from quality_pipeline_tests.folders import Folder

pytestmark = pytest.mark.integration

FILES = {
    "shops.csv": "id\n1\n2\n3\n",
    "shops.yml": "source: shops.csv\ncolumns: {id: {type: integer}}",
    "sales.csv": "shop,amount\n3,1\n3,2\n1,-3\n",
    "sales.yml": """
        source: sales.csv
        columns: {shop: {type: integer, references: shops.id}, amount: {type: integer, min: 0}}
        checks: [{rows: {min: 3}}]
        export: out/sales.csv
    """,
    "copy.sql": "SELECT * FROM sales",
}


def test_the_first_rows_go_from_end_to_end_and_nothing_is_written(tmp_path):
    folder = Folder(tmp_path).write(FILES)
    code, tables = folder.json("build", "--sample", "2", "--select", "copy")
    assert (code, {table["table"]: table["rows"] for table in tables}) == (0, {"shops": 3, "sales": 2, "copy": 2})
    assert [check["name"] for check in tables[1]["checks"] if check["status"] == "warned"] == ["rows"]
    code, tables = folder.json("build", "--sample", "3")
    assert (code, [table["outcome"] for table in tables]) == (1, ["published", "rejected", "blocked"])
    assert {file.name for file in tmp_path.iterdir()} == set(FILES)


def test_the_store_is_read_for_external_tables_and_its_resource_is_turned_away(tmp_path, monkeypatch):
    assets = """
        @qp.table
        def marked(outside: pd.DataFrame, duckdb: qp.DuckDBResource):
            with duckdb.get_connection() as connection:
                connection.execute("CREATE TABLE marks AS SELECT 1")
            return outside
    """
    location = """
        import dagster as dg
        import quality_pipeline as qp

        own = dg.Definitions(resources={"duckdb": qp.DuckDBResource(database="warehouse.duckdb")})
        defs = dg.Definitions.merge(qp.load_pipeline("."), own)
    """
    files = {"assets.py": assets, "outside.yml": "external: true", "location.py": location}
    folder = Folder(tmp_path).write(files | {"workspace.yaml": "load_from: [{python_file: location.py}]"})
    with folder.store.connect() as connection:
        connection.execute("CREATE TABLE outside AS FROM range(10)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    run = CliRunner().invoke(main, ["build", "--sample", "4", "--format", "json"], catch_exceptions=False)
    assert [(table["outcome"], table["rows"]) for table in json.loads(run.stdout)["tables"]] == [("published", 4)] * 2
    assert folder.store.tables() == ["outside"]
