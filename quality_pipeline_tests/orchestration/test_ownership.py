import pytest

import quality_pipeline as qp
from quality_pipeline.errors import ContractError

FILES = {
    "a.sql": "SELECT 1 AS n",
    "a.yml": "{owner: data-eng, tags: [daily, gold], export: out/a.csv}",
    "b.sql": "SELECT n FROM a",
    "b.yml": "{owner: ops@example.com, tags: daily}",
    "c.sql": "SELECT 2 AS n",
}


def test_owners_and_tags_reach_dagster_and_select_tables(folder):
    specs = qp.load_pipeline(folder.write(FILES).path, folder.url).resolve_all_asset_specs()
    assert {spec.key.to_user_string(): ([*spec.owners], "gold" in spec.tags) for spec in specs} == {
        "a": (["team:data-eng"], True),
        "export/a_csv": (["team:data-eng"], True),
        "b": (["ops@example.com"], False),
        "c": ([], False),
    }
    for select, tables in {
        "owner:data-eng": ["a", "export/a_csv"],
        "owner:ops@example.com": ["b"],
        "tag:daily and not tag:gold": ["b"],
    }.items():
        assert [table["table"] for table in folder.json("status", "--select", select)[1]] == tables


@pytest.mark.integration
def test_a_new_owner_rebuilds_nothing_and_is_in_the_report(folder, tmp_path):
    folder.write(FILES).build()
    folder.edit("a.yml", "owner: data-eng", "owner: finance, alert_on: warnings")
    assert set(folder.outcomes().values()) == {"unchanged"}
    assert folder.cli("report", "--output", str(tmp_path / "page.html")).exit_code == 0
    page = (tmp_path / "page.html").read_text()
    assert "<dd>finance</dd>" in page and "<dd>daily, gold</dd>" in page


@pytest.mark.integration
def test_status_says_what_a_build_would_do_with_an_export(folder):
    def export():
        (found,) = (table for table in folder.json("status")[1] if table["table"] == "export/a_csv")
        return found["would"], found["reason"].partition("a.csv ")[2]

    folder.write(FILES).build()
    assert export() == ("build", "is not there")
    folder.cli("build")
    assert export() == ("unchanged", "is up to date")
    folder.write({"a.sql": "SELECT 3 AS n"})
    assert export() == ("build", "follows a, which may change")
    folder.build()
    assert export() == ("build", "is behind a")


@pytest.mark.parametrize("keys", [{"owner": "the finance team"}, {"tags": ["a b"]}, {"alert_on": ["all"]}])
def test_a_name_that_dagster_would_refuse_is_refused_in_the_contract(keys):
    with pytest.raises(ContractError, match=next(iter(keys))):
        qp.Contract(**keys)
