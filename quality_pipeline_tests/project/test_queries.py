"""What a SELECT's result depends on, besides its inputs' rows."""

from pathlib import Path

import duckdb
import pytest

import quality_pipeline as qp
from quality_pipeline.contracts.determinism import DETERMINISTIC_FUNCTIONS, volatile_reason
from quality_pipeline.contracts.expressions import parse_statements
from quality_pipeline.project.queries import Query
from quality_pipeline.project.sql_file import SqlFile


def query(text, dialect="duckdb"):
    return Query.parse(SqlFile(Path("t.sql"), text, {"dialect": dialect}))


@pytest.mark.parametrize(
    "text",
    [
        "select a.lower(), round(b / 2, 1), coalesce(c, 'now'), case when d like 'a%' and e then 1 end from t",
        "select date_trunc('month', a), year(a), strftime(a, '%Y'), a::date + interval 1 day, epoch(a) from t",
        "select sum(a) filter (b), median(a), list(a), row_number() over (order by a), md5(a), a ->> 'b' from t",
        "select * from range(3), generate_series(1, 2), unnest([1]) where exists (from t) and a in (1, 2)",
        "select columns('a'), {'a': 1}, list_transform(a, x -> x + 1), $partition_start from t",
    ],
)
def test_ordinary_sql_is_deterministic(text):
    assert query(text).volatile_reason is None


@pytest.mark.parametrize(
    "call",
    [
        *("uuidv7()", "uuidv4()", "gen_random_uuid()", "getenv('A')", "a.getenv()", "current_setting('threads')"),
        *("now()", "today()", "age(a)", "ago(a)", "get_current_time()", "current_localtime()", "localtimestamp"),
        *("nextval('s')", "getvariable('a')", "version()", "current_user", "current_schema", "my_macro(a)"),
        *("(from read_csv('a.csv'))", "(from histogram(t, a))", "(from t using sample 1)", "'today'::date"),
    ],
)
def test_any_other_call_is_volatile(call):
    assert query(f"select {call} from t").volatile_reason


def test_the_unknown_call_is_named_and_counts_in_a_contract():
    assert query("select uuidv7()").volatile_reason == "it calls uuidv7, which is not known to be pure"
    rules = qp.Contract(checks=[{"expect": "a < getenv('MOST')"}, {"expect": "abs(a) < 3"}]).rules
    assert [rule.is_volatile for rule in rules if rule.key == "expect"] == [True, False]


def test_duckdb_agrees_with_the_list_of_deterministic_functions():
    functions = duckdb.sql(
        "select function_name, bool_and(stability <> 'CONSISTENT'), list(macro_definition) "
        "from duckdb_functions() where function_type <> 'table_macro' group by 1"
    ).fetchall()
    listed = [function for function in functions if function[0] in DETERMINISTIC_FUNCTIONS]
    # `error` is marked so that it is never evaluated early.
    assert {name for name, unstable, _ in listed if unstable} == {"error"}
    macros = {name: text for name, _, texts in listed for text in texts if text}
    assert len(macros) > 30
    assert [name for name, text in macros.items() if volatile_reason(parse_statements(f"select ({text})")[0])] == []


@pytest.mark.parametrize(
    ("text", "reads_order"),
    [
        ("select a, strip_accents(b) from t join u using (a) where b > 1 order by a", False),
        ("select a, count(distinct b), sum(c), max(d) from t group by a", False),
        ("select distinct a, rank() over (order by b), sum(c) over (partition by a order by b) from t", False),
        ("select a, sum(b) as s from t group by a order by s desc, a limit 3", False),
        ("select a, b from t order by all limit 3", False),
        ("select string_agg(a, ',' order by a) from t", False),
        ("select a, b from t order by a limit 3", True),
        ("from t limit 3", True),
        ("select distinct on (a) * from t", True),
        ("from t qualify row_number() over (partition by a order by b) = 1", True),
        ("select sum(a) over (order by b rows 1 preceding) from t", True),
        ("from t positional join u", True),
        *((f"select {call} from t", True) for call in ("first(a)", "any_value(a)", "list(a)", "arbitrary(a)")),
        *((f"select {call} from t", True) for call in ("string_agg(a, ',')", "arg_max(a, b)", "mode(a)")),
        *((f"select {call} over (order by b) from t", True) for call in ("lag(a)", "ntile(2)", "first_value(a)")),
    ],
)
def test_a_select_knows_whether_row_order_can_matter(text, reads_order):
    assert query(text).reads_order is reads_order
