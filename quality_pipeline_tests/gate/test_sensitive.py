"""A planted value reaches no output, record or event, however a pipeline moves it about."""

import json
import sqlite3
from contextlib import closing

import duckdb
import pytest
from click.testing import CliRunner

import quality_pipeline as qp
from quality_pipeline.cli.main import main
from quality_pipeline.project.graph import load_project
from quality_pipeline.project.sensitivity import Sensitivity
from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.orchestration.test_assets import materialize
from quality_pipeline_tests.reports.html.pages import page_of

PLANTED = "planted"
WARNS = "extra_columns: keep\ncolumns:\n  id: {type: integer, max: {value: 0, on_failure: warn}}\n"
PEOPLE = {
    "people.csv": "id,town,email\n1,Delft,kim@planted.example\n",
    "people.yml": f"source: people.csv\n{WARNS}  email: {{sensitive: true}}",
}
FILES = {
    "raw.csv": "id,town,address,reason\n1,Delft,kim@planted.example,planted_leave\n",
    "raw.yml": f"source: raw.csv\n{WARNS}",
    "people.sql": "select id, town, lower(address) as email, reason from raw",
    "people.yml": f"{WARNS}  email: {{sensitive: true}}\n  reason: {{sensitive: true, allowed: [planted_leave]}}\n"
    "checks: [{expect: \"reason <> 'planted_leave'\", on_failure: warn}]",
    "visits.csv": "id,contact\n1,kim@planted.example\n",
    "visits.yml": f"source: visits.csv\n{WARNS}  contact: {{references: people.email}}",
    "pivoted.sql": "pivot people on email using count(*) group by id",
    "pivoted.yml": "columns:\n  id: {max: {value: 0, on_failure: warn}}",
    "swapped.csv": "id,email\n1,a@b\nkim@planted.example,2\n",
    "swapped.yml": "source: swapped.csv\nmax_quarantined: 1\n"
    "columns: {id: {type: integer, on_failure: quarantine}, email: {sensitive: true}}",
    "ragged.csv": "id,email\n1,kim@planted.example,more\n",
    "ragged.yml": "source: ragged.csv\ncolumns: {id: {}, email: {sensitive: true}}",
    "cast_fails.sql": "select email::integer as n from people",
    "checks/lists.sql": "-- on_failure: warn\nselect contact as anything from visits",
    "checks/errs.sql": "-- table: errs\nselect * from raw, errs where address::integer > 0",
    "errs.sql": "select 1 as one",
    "merged.yml": "extra_columns: keep\ncolumns: {id: {max: 0, sensitive: false}, mail: {}}\n"
    "checks: [{expect: 'mail::integer > 0'}]",
    "assets.py": """
        @qp.table
        def merged(people):
            return people.merge(people, on="id").rename(columns={"email_x": "mail"})

        @qp.table
        def raises(people):
            return int(people.email[0])

        @qp.check("merged")
        def returns_rows(merged):
            return merged.rename(columns=str.upper).add_prefix("x")

        @qp.check("merged")
        def asserts(merged) -> None:
            assert False, merged.mail[0]
    """,
}


def records(folder):
    """Everything that the store records, but the names of the tables' columns."""
    with folder.store.session(read_only=True) as session:
        states = [state for name in load_project(folder.path).tables for state in session.states(name).values()]
        return f"{[state.attempt for state in states]} {session.history()}"


def command(*arguments):
    return CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False).output


def sample(result):
    return next(check.sample[0] for check in result.checks if check.sample)


@pytest.mark.integration
def test_no_output_or_record_has_the_value(tmp_path):
    folder = Folder(tmp_path).write(FILES)
    run = folder.cli("build", "--format", "json")
    tables = {table["table"]: table for table in json.loads(run.stdout)["tables"]}
    assert {name: table["outcome"] for name, table in tables.items() if table["outcome"] != "published"} == {
        **dict.fromkeys(("cast_fails", "raises", "ragged"), "crashed"),
        **dict.fromkeys(("errs", "merged"), "rejected"),
    }
    samples = {name: [check["sample"][0] for check in t["checks"] if check["sample"]] for name, t in tables.items()}
    assert samples["raw"] == [{"_line": 2, "id": 1, "town": "Delft", "address": "***", "reason": "***"}]
    assert (samples["merged"][0]["id"], samples["merged"][0]["mail"]) == (1, "***")
    outputs = {
        "build": run.output,
        "records": records(folder),
        "report": page_of(folder),
        "junit": folder.cli("build", "--format", "junit").output,
        "status": folder.cli("status", "--format", "json").output,
        "drill": folder.cli("drill", "--select", "raw,visits").output,
    }
    assert "faults stopped" in outputs["drill"]
    assert [name for name, text in outputs.items() if PLANTED in text.lower()] == []


@pytest.mark.integration
def test_no_dagster_event_or_definition_has_the_value(tmp_path):
    wanted = ("raw", "people", "visits", "pivoted", "swapped", "cast_fails")
    folder = Folder(tmp_path).write({name: text for name, text in FILES.items() if name.startswith(wanted)})
    folder.write({"assets.py": "@qp.table\ndef raises(raw):\n    return int(raw.address[0])"})
    folder.edit("people.yml", "checks: [", "checks: [{expect: \"email <> 'a@planted'\"}, ")
    events = str(materialize(folder).all_events)
    specs = str([list(asset.check_specs) for asset in qp.load_pipeline(folder.path).assets if hasattr(asset, "op")])
    assert "Delft" in events and "ValueError" in events and "`expect` rule" in specs
    assert PLANTED not in events + specs


@pytest.mark.parametrize(
    ("sql", "shown"),
    [
        ("select * from people", "id town"),
        ("select * exclude (town) from people", "id"),
        ("select * replace (email as town) from people", "id"),
        ("select * rename (email as e) from people", "id town"),
        ("select id, count(*) as n, max(EMAIL) as m from people group by 1", "id n"),
        ("select id, email.lower() as e, p.email.upper() as f, town.lower() as t from people p", "id t"),
        ("select id, t, email as e from people p(id, t)", "id t"),
        ("select a as id, b, c from (select id, email, town from people) x(a, b, c)", "id c"),
        ("select id, email as e, e || 'x' as f from people", "id"),
        ("select id, p, to_json(p) as j, p['email'] as b, #3 as n from people p", "id"),
        ("select id, list_transform([1], x -> email || x) as l, [x for x in [email]] as c from people", "id"),
        ("select id, lower(email), columns('e.*') from people", "id"),
        ("select id, u from people, unnest(string_split(email, '@')) t(u)", "id"),
        ("select id, unnest({'a': email, 'town': email}), town from people", "id"),
        ("select id, i, v from people, range(1) r(i), (values (email)) t(v)", "id i"),
        ("select id, town as email, email from people", "id"),
        ("select * from people a join people b using (id)", "id town town_1"),
        ("select id, (select max(email) from people) as m, l from people, lateral (select email as l)", "id"),
        ("select id, town, town as t from people union all select * from people", "id town"),
        ("select id, town from people union all by name select id, email as town from people", "id"),
        ("with recursive r(id, e) as (select id, email from people union select * from r) from r", ""),
        ("unpivot people on email into name k value v", ""),
        ("select * from people pivot (first(email) for town in ('Delft'))", ""),
    ],
)
def test_a_query_shows_only_the_columns_that_are_made_without_it(tmp_path, sql, shown):
    folder = Folder(tmp_path, f"parquet:///{tmp_path / 'store'}").write({**PEOPLE, "t.sql": sql, "t.yml": WARNS})
    result = folder.build()["t"]
    with folder.store.session(read_only=True) as session:
        project = load_project(tmp_path)
        redactor = Sensitivity.in_store(project, session).redactor(project.table("t"))
        assert [name for name in session.require("t").columns if not redactor.hides(name)] == shown.split()
    assert sample(result) and PLANTED not in str(result).lower()


def test_a_mark_goes_up_through_a_function_a_union_and_a_reference(tmp_path):
    source = f"source: people.csv\n{WARNS}"
    files = {
        **dict.fromkeys(("a.yml", "b.yml", "c.yml", "listed.yml", "apart.yml"), source),
        "people.csv": PEOPLE["people.csv"],
        "joined.sql": "select * from a union all select * from b",
        "joined.yml": f"{WARNS}  email: {{sensitive: true, references: listed.email}}",
        "renamed.yml": f"{WARNS}  contact: {{sensitive: true}}",
        "assets.py": "@qp.table\ndef renamed(c):\n    return c.rename(columns={'email': 'contact'})",
    }
    results = Folder(tmp_path).write(files).build()
    assert [name for name, result in results.items() if PLANTED in str(result)] == ["apart"]
    assert {name: sample(results[name])["id"] for name in "abc"} == {"a": 1, "b": 1, "c": 1}
    assert sample(results["a"])["town"] == sample(results["listed"])["town"] == "Delft"


def test_a_measure_of_columns_that_it_does_not_name_is_not_shown(tmp_path):
    (path := tmp_path / "t.csv").write_text("pay\n731001\n")
    checks = [{"metric": "max(columns('^pay$'))", "max": 0}]
    result = qp.validate(path, qp.Contract(columns={"pay": {"type": "integer", "sensitive": True}}, checks=checks))
    assert result.check("metric").status == "failed" and "731" not in str(result.checks)


def test_a_later_mark_redacts_the_records_of_partitions_that_are_not_rebuilt(tmp_path):
    days = "timezone: UTC\npartitions: {every: day, column: day, start: 2024-01-01, end: 2024-01-02}\n"
    files = {f"2024-01-0{n}.csv": f"id,day,email\n1,2024-01-0{n},kim@planted.example\n" for n in (1, 2)}
    files["t.yml"] = f'source: "{{partition}}.csv"\n{days}{WARNS}  day: {{type: date}}\n  email: {{type: string}}'
    folder = Folder(tmp_path).write({**files, "copy.sql": "select id, email as e from t", "copy.yml": WARNS})
    folder.build()
    assert PLANTED in records(folder)
    (tmp_path / "2024-01-01.csv").unlink()
    folder.edit("t.yml", "{type: string}", "{type: string, sensitive: true}")
    assert PLANTED not in page_of(folder)
    results = folder.build(partition="2024-01-02")
    assert {result.outcome for result in results.values()} == {"unchanged"}
    assert PLANTED not in f"{results} {records(folder)}"
    folder.edit("t.yml", ", sensitive: true", "")
    folder.build(partition="2024-01-02")
    assert PLANTED in str(folder.build("copy", force=True))


@pytest.mark.parametrize(
    "kind", ["duckdb", pytest.param("sqlite", marks=pytest.mark.slow), pytest.param("postgres", marks=pytest.mark.slow)]
)
def test_commands_that_have_only_the_store_heed_its_marks_through_views(tmp_path, request, kind):
    file, views = tmp_path / "store.db", "CREATE VIEW v AS SELECT id, note AS e FROM people"
    views += "; CREATE VIEW w AS SELECT * FROM v"
    url = request.getfixturevalue("postgres_url") if kind == "postgres" else f"{kind}:///{file}"
    unremarkable = {name: text.replace("email", "note").replace("kim@", "") for name, text in PEOPLE.items()}
    Folder(tmp_path / "first", url).write(unremarkable).build()
    if kind == "postgres":
        with request.getfixturevalue("postgres").connect(url.rpartition("/")[2]) as connection:
            connection.execute(views)
    else:
        with closing(duckdb.connect(file) if kind == "duckdb" else sqlite3.connect(file)) as connection:
            for statement in views.split(";"):
                connection.execute(statement)
    Folder(tmp_path).write({"c.yml": WARNS, "sql/a.sql": "SELECT * FROM w"})
    outputs = [command("sql-checks", tmp_path / "sql", "--store", url)]
    for table in ("people", "w"):
        outputs += [command("check", url, "--table", table, "--contract", tmp_path / "c.yml")]
        outputs += [command("profile", url, "--table", table, "--format", "json")]
    command("init", tmp_path / "new", "--from", url)
    assert "note:\n    type: string\n    sensitive: true" in (tmp_path / "new/people.yml").read_text()
    assert "withheld" in outputs[0] and "Delft" in outputs[1] and "Delft" in outputs[2] and "***" in outputs[3]
    copy = Folder(tmp_path / "second").write({"t.yml": f"source: {{url: '{url}', table: people}}\n{WARNS}"})
    outputs += [str(copy.build()), str(copy.build()), page_of(copy)]
    assert "Delft" in outputs[-1] and [text for text in outputs if PLANTED in text] == []


@pytest.mark.parametrize("kind", ["duckdb", pytest.param("postgres", marks=pytest.mark.slow)])
def test_the_marks_of_another_schema_count_too(tmp_path, request, kind):
    url = request.getfixturevalue("postgres_url") if kind == "postgres" else f"duckdb:///{tmp_path / 'store.db'}"
    folder = Folder(tmp_path / "first").write(PEOPLE)
    folder.store = qp.open_store(url, schema="hr")
    folder.build()
    Folder(tmp_path).write({"c.yml": WARNS, "sql/a.sql": 'SELECT * FROM "hr".people'})
    checked = command("check", url, "--table", "hr.people", "--contract", tmp_path / "c.yml")
    counted = command("sql-checks", tmp_path / "sql", "--store", url)
    assert "Delft" in checked and "withheld" in counted and PLANTED not in checked + counted
