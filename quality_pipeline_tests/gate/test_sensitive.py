"""A sensitive value reaches no result and no record, however a pipeline moves it about."""

import json

import pytest

from quality_pipeline.project.lineage import sensitive_outputs
from quality_pipeline.project.queries import Query
from quality_pipeline.project.sql_file import SqlFile

FILES = {
    "people.csv": "id,email\n1,kim@secret.example\n",
    "people.yml": "source: people.csv\ncolumns: {id: {type: integer}, email: {sensitive: true}}",
    "renamed.sql": "with p as (select id, upper(email) as e from people) select id, lower(e) as contact from p",
    "renamed.yml": "on_failure: warn\ncolumns: {id: {max: 0}, contact: {max_length: 3}}",
    "cast_fails.sql": "select email::integer as n from people",
    "checks/lists.sql": "-- on_failure: warn\nselect contact as anything from renamed",
    "checks/errs.sql": "-- table: errs\nselect * from people, errs where email::integer > 0",
    "errs.sql": "select 1 as one",
    "copied.yml": "columns: {id: {max: 0}, contact: {}}\nchecks: [{expect: 'contact::integer > 0'}]",
    "assets.py": """
        @qp.table
        def copied(renamed):
            return renamed

        @qp.table
        def raises(people):
            return int(people.email[0])

        @qp.check("copied")
        def returns_rows(copied):
            return copied.rename(columns=str.upper).add_prefix("x")

        @qp.check("copied")
        def asserts(copied) -> None:
            assert False, copied.contact[0]
    """,
}


@pytest.mark.integration
def test_no_output_or_record_has_the_value(folder, tmp_path):
    run = folder.write(FILES).cli("build", "--format", "json")
    tables = {table["table"]: table for table in json.loads(run.stdout)["tables"]}
    assert {name: table["outcome"] for name, table in tables.items() if table["outcome"] != "published"} == {
        "cast_fails": "crashed",
        "raises": "crashed",
        "errs": "rejected",
        "copied": "rejected",
    }
    assert next(check for check in tables["renamed"]["checks"] if check["sample"])["sample"] == [
        {"id": 1, "contact": "***"}
    ]
    records = "".join(file.read_text() for file in (tmp_path / "store" / "_quality").rglob("*.json"))
    assert "secret.example" not in (run.output + records + folder.cli("status").output).lower()


@pytest.mark.parametrize(
    ("sql", "outputs", "expected"),
    [
        ("select * from people", "id Email", "email"),
        ("select id, count(*) as n, max(EMAIL) as m from people group by 1", "id n m", "m"),
        ("select p.id, s.email from people p join shops s using (id)", "id email", ""),
        ("select email as a, id from shops union all select email, id from people", "a id", "a"),
        ("select id, (select max(email) from people) as m from shops", "id m", "m"),
        ("select b from (select id, email from people) as x(a, b)", "b", "b"),
        ("select id, email as e, e || 'x' as f from people", "id e f", "e f"),
        ("select p from people p", "p", "p"),
        ("select columns('e.*') from people", "email", "email"),
        ("select u from people, unnest(string_split(email, '@')) as t(u)", "u", "u"),
        ("select id, email from shops union all by name select email as id from people", "id email", "id"),
    ],
)
def test_lineage(tmp_path, sql, outputs, expected):
    query = Query.parse(SqlFile(tmp_path / "t.sql", sql, {}))
    tables = {"people": ["id", "email"], "shops": ["id", "email"]}
    assert sensitive_outputs(query, outputs.split(), tables, {"people": ["email"]}) == set(expected.split())
