"""A folder as a graph, and the one message for each way in which it can be wrong."""

import sys

import pytest

from quality_pipeline.errors import QualityPipelineError
from quality_pipeline.orchestration.jobs import pipelines_of
from quality_pipeline.project.graph import load_project

ONE = {"one.sql": "select 1 as n"}


def test_dependencies_come_from_queries_parameters_references_and_checks(folder):
    folder.write(
        {
            "shop/a.sql": "with b as (select 1 as n) select * from b",
            "shop/b.sql": "with a as (select * from main.A) select a.n from a, range(3)",
            "shop/assets.py": "import quality_pipeline as qp\n@qp.table\ndef c(b, limit=3):\n    return b",
            "shop/c.yml": "columns: {n: {references: d.n}}",
            "shop/checks/deep/x.sql": "select * from a join c using (n)",
            "shop/generate.py": "raise SystemExit('a script is never run')",
            "other/d.sql": "select 1 as n",
        }
    )
    tables = load_project(folder.path).tables
    assert {name: table.dependencies for name, table in tables.items()} == {
        "a": (),
        "d": (),
        "b": ("a",),
        "c": ("b", "d", "a"),
    }
    assert [check.name for check in tables["c"].checks] == ["x"]
    assert (tables["c"].group, tables["d"].group) == ("shop", "other")


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({"notes.txt": ""}, "has no tables"),
        ({**ONE, "t.sql": "select * from onee"}, r"t\.sql: there is no table `onee`. Did you mean `one`"),
        ({"a.sql": "from b", "b.sql": "from c", "c.sql": "from a"}, r"cycle: \w -> \w -> \w -> \w"),
        ({"t.sql": "select 1 from"}, r"t\.sql: the SQL is not valid at line 1"),
        ({"t.sql": "select 1; select 2"}, "exactly one SELECT"),
        ({"t.sql": "drop table one"}, "exactly one SELECT"),
        ({"t.sql": "-- dialect: postgress\nselect 1"}, "Did you mean `postgres`"),
        ({**ONE, "on.yml": "columns: {}"}, r"on\.yml: nothing builds `on`.*Did you mean `one`"),
        ({**ONE, "one.yml": "source: one.csv"}, "built by one.sql"),
        ({**ONE, "one.yml": "columns:\n  n: {requird: true}"}, r"one\.yml, line 2: .*Did you mean `required`"),
        ({**ONE, "one.yml": "columns: {n: {references: two.n}}"}, r"one\.yml: there is no table `two`"),
        ({**ONE, "assets.py": "@qp.table\ndef One():\n    pass"}, "also declared by"),
        ({**ONE, "one_quarantine.sql": "select 1"}, "where one quarantines"),
        ({"my table.sql": "select 1"}, "cannot name a table"),
        ({**ONE, "assets.py": "@qp.check('two')\ndef c(two):\n    pass"}, r"assets\.py: there is no table `two`"),
        ({**ONE, "assets.py": "@qp.check\ndef c(one):\n    pass"}, "needs the name of the table"),
        (
            {"assets.py": "1 / 0\n@qp.table\ndef t():\n    pass"},
            r"assets\.py, line 3 cannot be imported: ZeroDivisionError",
        ),
        ({**ONE, "assets.py": "@qp.check('one')\n@qp.check('two')\ndef c(t):\n    pass"}, "`c` is a table or check"),
        ({**ONE, "assets.py": "c = qp.check('one', name='c')(pd.DataFrame)"}, "a function, not a type"),
        ({"ORDERS.sql": "select 1", "t.sql": "from ORDRES"}, "Did you mean `ORDERS`"),
        ({"sums.py": "", "assets.py": "import sums\n@qp.table\ndef t():\n    pass"}, "imported with a dot"),
        ({**ONE, "two.sql": "select 2", "checks/c.sql": "from one, two"}, "-- table: one"),
        ({**ONE, "two.sql": "from one", "checks/c.sql": "-- table: one\nfrom one, two"}, "cycle"),
    ],
)
def test_a_wrong_folder_is_refused_with_the_file_and_the_fix(folder, files, says):
    with pytest.raises(QualityPipelineError, match=says):
        load_project(folder.write(files).path)


def test_no_contract_check_or_pipeline_is_passed_over(folder):
    code = """
        import functools
        import quality_pipeline as qp
        from .lib.rules import from_below

        @functools.cache
        @qp.check("app_config")
        def wrapped(app_config):
            return True
    """
    files = {
        "latest/app_config.sql": "select 1 as n",
        "latest/app_config.yml": "columns: {n: {min: 0}}",
        "latest/run_config.yml": "ops: {}",
        "latest/assets.py": code,
        "latest/lib/rules.py": "import quality_pipeline as qp\n@qp.check('app_config')\ndef from_below(t):\n    pass",
        "shop_tests/fixture.sql": "select 1",
    }
    (table,) = load_project(folder.write(files).path).tables.values()
    assert [rule.name for rule in table.rules] == ["schema", "rows", "n_min", "from_below", "wrapped"]


def test_a_users_module_outside_the_folder_is_part_of_the_code(folder, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    folder.write(
        {**ONE, "assets.py": "@qp.table\ndef t(one):\n    from house_rates import RATE\n    return one * RATE"}
    )
    digests = []
    for text in ("RATE = 1", "RATE  =  1  # the same", "RATE = 2"):
        (tmp_path / "house_rates.py").write_text(text)
        digests.append(load_project(folder.path).table("t").body.code.digest)
    assert digests[0] == digests[1] != digests[2]
    assert "house_rates" not in sys.modules


def test_subfolders_are_part_of_their_pipeline(folder):
    files = {
        "shop/sales.yml": "source: sales.csv",
        "shop/finance/revenue.sql": "from sales",
        "shop/finance/rules.py": "@qp.check('revenue')\ndef positive(revenue):\n    return True",
        "shop/finance/eu/rates.yml": "source: rates.csv",
        "shop/finance/checks/deep/balanced.sql": "from revenue",
        "shop/contracts/revenue.yml": "columns: {n: {min: 0}}",
        "shop/exported/sales.odcs.yaml": "kind: DataContract",
        "shop/settings/sales.yml": "region: eu",
        "shop/runs/t/20240101T000000000000Z.ipynb": '{"tags": ["inputs"]}',
        **{f"shop/finance/{name}/other.sql": "drop table a" for name in ("_old", "tests", "data", "build/lib")},
        "shop_2/stock.sql": "select 1",
    }
    files["shop/finance/rules.py"] = "import quality_pipeline as qp\n" + files["shop/finance/rules.py"]
    folder.write(files)
    (folder.path / "shop/finance/loop").symlink_to(folder.path / "shop")
    project, shop = load_project(folder.path), dict.fromkeys(("sales", "rates", "revenue"), "shop")
    assert {name: table.pipeline for name, table in project.tables.items()} == shop | {"stock": "shop_2"}
    assert {name: table.pipeline for name, table in load_project(folder.path / "shop").tables.items()} == shop
    assert [rule.name for rule in project.table("revenue").rules][-3:] == ["n_min", "positive", "balanced"]
    assert [set(pipeline.project.tables) for pipeline in pipelines_of(project)] == [set(shop), {"stock"}]


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({"migrations/first.sql": "create table a (n int)"}, "start its name with _"),
        ({"more/two.yml": "columns: {}"}, "nothing builds `two`"),
        ({"one.yml": "columns: {}", "more/one.yml": "columns: {}"}, "has its contract in"),
        ({"more/checks/deep/rules.py": "@qp.check('one')"}, "Move it up"),
        ({"checks/two.yml": "source: two.csv"}, "Move it up"),
    ],
)
def test_what_looks_like_a_declaration_in_a_subfolder_is_not_passed_over(folder, files, says):
    with pytest.raises(QualityPipelineError, match=says):
        load_project(folder.write(ONE | files).path)


def test_a_pipeline_at_a_projects_root_has_the_projects_name(folder):
    folder.write({**ONE, "pyproject.toml": '[project]\nname = "shop"'})
    assert load_project(folder.path).table("one").pipeline == "shop"


def test_parameters_are_told_apart_by_their_types(folder):
    code = """
        import dagster as dg

        class FrameStyle: ...
        class Api(dg.ConfigurableResource): ...
        class Limits(dg.Config): ...

        @qp.table
        def t(api: Api, key: dg.ResourceParam[str], pipes: dg.PipesSubprocessClient, limits: Limits,
              one: pd.DataFrame | None = None, two: "absent.DataFrame" = None, style: FrameStyle = None): ...
    """
    body = load_project(folder.write({**ONE, "two.sql": "select 2", "assets.py": code}).path).table("T").body
    assert (body.inputs, body.resources, list(body.configs)) == (("one", "two"), ("api", "key", "pipes"), ["limits"])
