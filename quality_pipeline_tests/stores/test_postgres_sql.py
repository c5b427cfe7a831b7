"""A pipeline's SQL gives the same table in PostgreSQL as in DuckDB, or is refused."""

from pathlib import Path

import pytest

from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.select import bind
from quality_pipeline.errors import QueryError
from quality_pipeline.project.queries import Query
from quality_pipeline.project.sql_file import SqlFile
from quality_pipeline.stores.urls import open_store
from quality_pipeline_tests.servers.postgres import COLLATED
from quality_pipeline_tests.stores.test_round_trip import spelt

pytestmark = pytest.mark.integration

ZONE = "Europe/Amsterdam"
THINGS = r"""(SELECT * FROM (VALUES
  (1::BIGINT, 7::BIGINT, 2.5::DOUBLE, 1.25::DECIMAL(12,2), 'Élan ß', TRUE, DATE '2024-01-31',
   TIMESTAMP '2024-03-31 02:30:59.7', TIMESTAMPTZ '2024-10-26 23:30:00+00', 'a'),
  (2, -7, -0.5, -2.50, 'a_b\c%', FALSE, '2023-12-31', '2024-10-27 02:30:00', '2024-10-27 01:30:00+00', 'a'),
  (3, 0, 1.005, 0.01, 'Zebra-12' || chr(10), TRUE, '2024-02-29', '1969-12-31 23:59:59', '2024-03-31 12:00:00+00', 'B'),
  (4, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
  (5, 3000000000, 1e6, 99.99, chr(160) || ' x ', FALSE, '2024-12-30', '2024-01-01', '2024-01-01 00:00:00+00', 'B'),
  (6, 2, 0, 0.02, '', FALSE, '2024-01-01', '2024-01-01 00:00:01', '2023-12-31 23:00:00+00', 'a')
) AS v(id, n, x, "Price", s, b, d, ts, tz, kind))"""

EXPRESSIONS = r"""
n / 2; n / 0; x / n; price / 3; n // 2; x // 2; n % 3; price % 1; -n; - -x; n * price; price * price; x * price
n - (id - 1); (n + 1) * 2; 1e3; 1.50; 7; 'text'; NULL; n + NULL; 2 ** id; abs(x); sign(price); sqrt(x); ln(n)
round(x); round(x, 2); round(x, -1); round(price, 1); round(price); round(n, -1); round(price / 3, 2); trunc(x)
floor(x); ceil(price); floor(n); trunc(price); log(id); isnan(n / 0); isinf(n / 0); isfinite(x); exp(id)
x::BIGINT; price::INT; x::DECIMAL(12,2); price::DECIMAL(9,1); b::INT; n::BOOLEAN; '2.6'::INT; price::DOUBLE
x::TEXT; (x * 1e10)::TEXT; (x / 0)::TEXT; price::TEXT; b::TEXT; d::TEXT; ts::TEXT; tz::TEXT; x || s; concat(s, n, b, x)
coalesce(price, 0); coalesce(x, n); nullif(n, 0); greatest(s, 'a'); least(n, x); if(b, 1, 2.5); ifnull(s, '-')
CASE WHEN n > 0 THEN 'a' ELSE 'B' END < 'a'; CASE kind WHEN 'a' THEN price WHEN 'B' THEN 1 END; n IS NOT DISTINCT FROM 7
s < 'a'; s BETWEEN 'A' AND 'b'; n IN (7, NULL); n NOT IN (7, 2); NOT b OR n > 0; b IS NOT TRUE; d > '2024-01-01'
upper(s); lower(s); s LIKE 'a_b\c%'; s NOT LIKE '%!%' ESCAPE '!'; s ILIKE 'éLAN%'; s NOT ILIKE 'z%'; length(s)
substring(s, 2); substring(s, 0, 2); substring(s, -2, 5); substring(s, -20, 17); left(s, -1); right(s, id); trim(s)
ltrim(s, 'aZ'); rtrim(s); replace(s, 'a', '\'); split_part(s, '-', 2); strpos(s, 'a'); contains(s, ''); md5(s)
starts_with(s, 'a'); ends_with(s, '%'); lpad(s, 9, 'xy'); rpad(s, 2, '.'); concat_ws('-', s, kind, n); repeat(kind, 2)
regexp_matches(s, '^\w+\b'); regexp_matches(s, 'É', 'i'); s ~ 'a'; s SIMILAR TO '.*'; regexp_full_match(s, '\pL+ .')
regexp_replace(s, '(\w)(\W)', '\2\0\1'); regexp_replace(s, '[a-z]', '', 'g'); regexp_extract(s, '\d+')
regexp_extract(s, '(a|b)(.)', 2); d + 1; d + id::INT; d - DATE '2024-01-01'; d + INTERVAL 1 MONTH
ts - INTERVAL (id) DAY
tz + INTERVAL 1 DAY; tz + INTERVAL '24 hours'; ts - d; date_add(d, INTERVAL 2 WEEK)
tz::DATE; ts::TIMESTAMPTZ; date(ts)
date_trunc('month', d); date_trunc('week', ts); date_trunc('day', tz); date_trunc('hour', tz)
date_trunc('quarter', d)
year(tz); month(d); day(tz); hour(tz); hour(d); second(ts); dayofweek(d); isodow(d); week(d); dayofyear(ts); quarter(d)
extract(year FROM d); extract(dow FROM ts); date_part('minute', ts); extract(epoch FROM ts); epoch(tz); last_day(d)
date_diff('day', d, ts); date_diff('month', ts, d); date_diff('year', d, ts); date_diff('hour', ts, d)
date_diff('week', d, ts); date_diff('quarter', d, ts); date_diff('second', ts, d); date_diff('day', tz, ts::TIMESTAMPTZ)
date_diff('hour', tz, TIMESTAMPTZ '2024-01-01'); date_diff('month', tz, TIMESTAMPTZ '2024-01-01'); dayname(d)
strftime(ts, '%Y-%m-%dT%H:%M:%S.%f "Day" %-d %b %B%a%%'); strftime(tz, '%H'); monthname(d); make_date(2024, id, 1)
tz AT TIME ZONE 'Asia/Tokyo'; timezone('UTC', ts); to_timestamp(n); d < current_date; tz < now()
row_number() OVER (ORDER BY s DESC); rank() OVER (ORDER BY kind); sum(price) OVER (PARTITION BY kind ORDER BY id)
lag(n, 1, 0) OVER (ORDER BY id); avg(n) OVER (ORDER BY id ROWS 1 PRECEDING); ntile(2) OVER (ORDER BY id)
count(*) FILTER (WHERE b) OVER (); first_value(s) OVER (ORDER BY x DESC); (SELECT max(price) FROM things) / 2
n IN (SELECT id FROM things); EXISTS (SELECT 1 FROM things AS o WHERE o.id = things.n); n > ALL (SELECT id FROM things)
"""
AGGREGATES = """
count(); count(DISTINCT s); count(DISTINCT (kind, b)); count_if(n > 0); sum(n); sum(price); sum(b); sum(n) / count(*)
avg(n); avg(price); mean(id); min(s); max(s); max(b); bool_and(b); sum(price) FILTER (WHERE b); round(avg(price), 1)
median(n); median(x); median(price); quantile_cont(id, 0.25); quantile_disc(id, 0.3); arg_max(s, x); min_by(id, s)
string_agg(s, '|' ORDER BY s DESC); string_agg(id ORDER BY id); first(s ORDER BY id DESC); any_value(kind)
round(stddev(id), 9); round(var_pop(price), 6); sum(sum(price)) OVER (); sum(CASE WHEN b THEN 1 ELSE 0 END)
string_agg(DISTINCT s, '|' ORDER BY s DESC); string_agg(DISTINCT d ORDER BY d); mode(kind); round(corr(id, n), 9)
"""
SPELLINGS = """
1|-7|+7| 4 |2.5|-2.5|.5|5.|.|-|1_000|1__0|_1|1_|1._5|1,5|1 0|abc||2147483647|2147483648|99999999999999999999|99.995|٣
true|T|yes|No|0|on| true|2024-02-29|2023-02-29|2024-2-9|2024/02/09| 2024-01-31 |2024-13-01|2024-00-10|2024-01-00|2024
2024-01-31 23:59:59.5|2024-01-31T10:00:00Z|2024-01-31 23:00:00-05:00|2024-01-31 10:00|20240131|31/01/2024|01/31/2024|n/a
""".strip().replace("\n", "|")
DOCUMENTS = r"""(VALUES
  ('{"a": "x\n\u00e9", "b": {"c": [1, "two"]}}'), ('{"a": 1, "a": 2}'), ('{"a": 1.50}'), ('{"a": 100.00}'),
  ('{"a": -7}'), ('{"a": 0.0001}'), ('{"a": null, "b": 3}'), ('{"a": true, "0": 1}'), ('["a", 2]'), ('"a"'),
  ('{}'), (NULL)
) AS t(j)"""
QUERIES = [
    f"SELECT j, j ->> 'a', j ->> '$.b.c[1]', j -> 'b' -> 'c' ->> 0, j ->> 0, j ->> 'A' FROM {DOCUMENTS}",
    f"SELECT j ->> 'a' AS a, count(*) FROM {DOCUMENTS} WHERE (j ->> 'a') < 'x' GROUP BY a",
    *(
        f"SELECT v, TRY_CAST(v AS {kind}) FROM (SELECT unnest(string_split('{SPELLINGS}', '|')) AS v)"
        for kind in ("INTEGER", "DOUBLE", "DECIMAL(4,2)", "BOOLEAN", "DATE")
    ),
    "SELECT TRY_CAST(v AS DOUBLE) FROM (VALUES ('1e3'), ('-1.5E-7'), ('inf'), ('NaN'), ('1e300'), ('-0')) AS t(v)",
    "SELECT id, unnest(string_split(s, 'b')) AS part FROM things",
    "SELECT mode() WITHIN GROUP (ORDER BY kind) FROM things",
    "SELECT * FROM things",
    'FROM main.Things SELECT ID, main.things.price, PRICE AS "Größe ""X""", count(*) OVER ()',
    "SELECT * EXCLUDE (s) REPLACE (n / 2 AS n) FROM things",
    "SELECT id, n + 1 AS m, m * 2 AS k FROM things WHERE m > 0",
    "SELECT date_trunc('year', d) AS y, kind, 1 AS one, sum(price) AS total FROM things WHERE b GROUP BY ALL",
    "SELECT upper(kind) AS k, count(*) AS c FROM things GROUP BY k HAVING c > 1",
    "SELECT count(*), kind, grouping(kind) FROM things GROUP BY ROLLUP (kind)",
    "SELECT id FROM things ORDER BY s DESC LIMIT 2 OFFSET 1",
    "SELECT s, id FROM things ORDER BY ALL DESC LIMIT 2",
    "SELECT id, n AS m FROM things ORDER BY -m LIMIT 2",
    "SELECT id FROM things QUALIFY row_number() OVER (PARTITION BY kind ORDER BY s) = 1 ORDER BY x DESC LIMIT 2",
    "SELECT *, rank() OVER w AS r FROM things WINDOW w AS (ORDER BY price) QUALIFY r < 3",
    "SELECT DISTINCT kind FROM things QUALIFY count(*) OVER (PARTITION BY kind) > 1 ORDER BY 1 LIMIT 1",
    "SELECT DISTINCT ON (kind) id, kind FROM things ORDER BY kind, price DESC",
    "WITH things AS (SELECT id, x / 2 AS h FROM main.things) SELECT id, round(h) FROM things",
    "WITH c(a, b) AS (SELECT id, x FROM things UNION ALL SELECT 9, 1.5) SELECT a, round(b) FROM c",
    "WITH RECURSIVE r AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM r WHERE i < 4) SELECT i / 2 FROM r",
    "SELECT id, a.price + o.price AS p FROM things AS a FULL JOIN things AS o USING (id)",
    "SELECT * FROM things ANTI JOIN (SELECT n FROM things) AS o ON o.n = things.id",
    "SELECT id, top / 2 FROM things AS a, LATERAL (SELECT max(n) AS top FROM things WHERE id < a.id) AS l",
    "SELECT id FROM things EXCEPT SELECT n FROM things",
    "SELECT 'a' AS w UNION SELECT 'B' ORDER BY w LIMIT 1",
    "SELECT k, round(v) FROM (VALUES (1, 2.5), (2, 0.55)) AS v(k, v)",
    "SELECT i, i / 2 FROM range(1, 4) AS r(i)",
    "SELECT day::DATE FROM generate_series(DATE '2024-01-30', DATE '2024-02-02', INTERVAL 1 DAY) AS g(day)",
    f"SELECT {'a' * 70}1 + {'a' * 70}2 AS {'b' * 70} FROM (SELECT id AS {'a' * 70}1, n AS {'a' * 70}2 FROM things)",
    "-- dialect: mysql\nSELECT `id`, n DIV 2 AS half FROM things",
]
REFUSED = [
    "SELECT TRY_CAST(s AS TIME) FROM things",
    "SELECT [id, n] FROM things",
    "SELECT hash(id) FROM things",
    "SELECT regexp_extract(s, 'a|ab') FROM things",
    "SELECT regexp_extract(s, 'a.*?') FROM things",
    "SELECT lag(n IGNORE NULLS) OVER (ORDER BY id) FROM things",
    "SELECT a.id FROM things AS a ASOF JOIN things AS o ON a.id > o.id",
    "SELECT id FROM things USING SAMPLE 2",
]


def outputs(text):
    """Each line's expressions as the columns of one query."""
    lines = (line.split("; ") for line in text.strip().splitlines())
    return [", ".join(f"{expression} AS v{place}" for place, expression in enumerate(line)) for line in lines]


@pytest.fixture(scope="module")
def run(postgres):
    with postgres.database(COLLATED) as url, open_store(url).session(ZONE) as session, DuckDB(ZONE) as local:
        things = local.stage(local.relation(THINGS))
        engines = {"duckdb": (local, things), "postgres": (session.engine, session.engine.bring(local, things))}

        def table(sql, name):
            header = {"dialect": sql.split()[2]} if sql.startswith("--") else {}
            engine, rows = engines[name]
            result = bind(Query.parse(SqlFile(Path("q.sql"), sql, header)), {"things": rows}, engine)
            return list(result.columns.items()), spelt(engine.fetch(f"SELECT * FROM {result.sql} AS t"))

        yield table


@pytest.mark.parametrize(
    "sql",
    [
        *(f"SELECT id, {columns} FROM things" for columns in outputs(EXPRESSIONS)),
        *(f"SELECT kind, {columns} FROM things GROUP BY kind" for columns in outputs(AGGREGATES)),
        *QUERIES,
    ],
    ids=lambda sql: sql[7:60],
)
def test_the_same_table(run, sql):
    assert run(sql, "postgres") == run(sql, "duckdb")


@pytest.mark.parametrize("sql", REFUSED)
def test_what_could_differ_is_refused(run, sql):
    with pytest.raises(QueryError, match="PostgreSQL"):
        run(sql, "postgres")


@pytest.mark.parametrize("cast", ["'0x1F' AS INTEGER", "'1e3' AS DECIMAL(9,2)", "'24-01-31' AS DATE"])
def test_try_cast_of_a_rare_spelling_is_an_error_rather_than_null(run, cast):
    assert "None" not in run(f"SELECT TRY_CAST({cast}) AS v", "duckdb")[1][0]
    with pytest.raises(QueryError, match="invalid input"):
        run(f"SELECT TRY_CAST({cast}) AS v", "postgres")


@pytest.mark.parametrize("value", ["[1, 2]", "1e3", "0.12345678901234567890"])
def test_json_that_duckdb_would_write_otherwise_is_an_error(run, value):
    with pytest.raises(QueryError, match="cannot give DuckDB's text"):
        run(f"SELECT '[{value}]' ->> 0 AS v", "postgres")


def test_sql_that_only_postgres_knows_runs_as_written(run):
    assert (
        "'Abc'"
        in run(
            "-- dialect: postgres\nSELECT initcap('abc') || pg_typeof(price) AS v, initcap('abc') AS w FROM things",
            "postgres",
        )[1][0]
    )
