"""A pipeline's SQL and a contract's patterns mean the same in Spark as in DuckDB, or are refused."""

import pytest

from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.select import bind, parse_select
from quality_pipeline.errors import QueryError
from quality_pipeline.stores.urls import open_store
from quality_pipeline_tests.stores.test_postgres_sql import outputs
from quality_pipeline_tests.stores.test_round_trip import spelt

pytestmark = pytest.mark.spark

ZONE = "Europe/Amsterdam"
ROWS = r"""
SELECT * FROM (VALUES
  (1, 7, 2.5::DOUBLE, 2.55::DECIMAL(12,2), 'Ab c', '12', TRUE,
   DATE '2024-03-31', TIMESTAMP '2024-03-31 02:30:15.25', TIMESTAMPTZ '2024-03-31 23:30:00+00'),
  (2, -7, -2.5, -0.05, 'a_b,é\x', '-3', FALSE, '2023-01-01', '2024-01-31 23:59:59', '2024-01-01 00:00:00+01'),
  (3, 0, 3.5, 10, 'ab' || chr(10), '2.6', TRUE, '2024-12-30', '2025-02-28', '2024-10-27 00:30:00+00'),
  (4, 3, 0, 0.5, '', ' 4 ', NULL, '2024-02-29', '2023-12-31 12:00:00', '2024-06-30 22:00:00+00'),
  (5, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
) AS v(id, "N", x, price, s, digits, flag, d, ts, tz)
"""

VALUES = r"""
n / 2; n // 2; n % 3; 10 / n; x / n; price / 3; price / n; x // 2; x % 2; price * n; price * price
x::int; price::bigint; x::decimal(5,0); price::decimal(5,1); flag::int; n::boolean; try_cast(x AS integer)
digits::int; digits::double; try_cast(s AS integer); try_cast(digits AS integer); x::float; n::text; price::text
x::text; (x * 1e7)::text; flag::text; d::text; ts::text; tz::text; ts::date; tz::date; d::timestamp; tz::timestamp
round(x); round(price, 1); round(x / 3, 2); round(n, -1); floor(x); ceil(price); floor(x * 1e30); trunc(x); abs(n)
sign(n); pow(n, 2); n ^ 2; sqrt(abs(x)); log(id); greatest(n, id); least(n, x); isnan(x)
n & 3; nullif(n, 0); coalesce(n, 0); if(flag, 1, 2); n BETWEEN 0 AND 5; n IN (7, NULL)
s || n; concat(s, n); concat_ws('-', s, n); length(s); strlen(s); upper(s); lower(s); trim(digits); trim(s, 'A')
ltrim(s, 'a'); substr(s, 2); substr(s, 2, 2); substr(s, 0, 2); substr(s, -2); left(s, 2); right(s, 2); left(s, -1)
strpos(s, 'b'); instr(s, 'b'); position('b' IN s); replace(s, 'b', '$1'); reverse(s); repeat(s, 2)
lpad(s, 6, '*'); split_part(s, ',', 2); string_split(s, ',')[1]; string_split(s, '.')[2]; len(string_split(s, ','))
starts_with(s, 'A'); ends_with(s, 'c'); contains(s, 'b'); md5(s); sha256(s); s < 'a'; '${x} it''s \n' || s
s LIKE 'a_b%'; s LIKE '%\x'; s LIKE 'a!_%' ESCAPE '!'; s ILIKE 'AB%'; s NOT LIKE 'A%'; s SIMILAR TO 'ab'; s ~ 'ab'
s !~ 'ab'; regexp_matches(s, 'b$'); regexp_matches(s, 'AB', 'i'); regexp_full_match(s, '[[:alpha:] ]+')
regexp_replace(s, '[a-z]', '#'); regexp_replace(s, '([a-z])', '<\1$>', 'g'); regexp_extract(s, '[a-z]+')
regexp_extract(s, '(a)(.)', 2)
d + 1; d - 1; d + id::int; d - DATE '2024-01-01'; d + INTERVAL 1 DAY; d + INTERVAL '1 month'; ts - INTERVAL 90 MINUTE
ts + INTERVAL (id) DAY; tz + INTERVAL 1 DAY; tz + INTERVAL 24 HOUR; ts - d > INTERVAL 1 DAY; epoch(ts - d)
ts > d; ts > '2024-03-01'; d = '2024-03-31'; tz > ts; tz >= TIMESTAMPTZ '2024-03-31 23:30:00+00'
year(d); month(ts); day(tz); hour(ts); hour(tz); minute(ts); second(ts); quarter(d); week(d); dayofweek(d); isodow(d)
dayofyear(d); dayname(d); monthname(d); last_day(d); extract(year FROM d); extract(dow FROM d); extract(isodow FROM d)
extract(second FROM ts); extract(epoch FROM ts); extract(hour FROM ts); date_part('month', d); date_part('dow', ts)
epoch(ts); epoch(tz); epoch(d); to_timestamp(id); make_date(2024, id, 1)
date_trunc('month', d); date_trunc('week', d); date_trunc('day', ts); date_trunc('hour', ts); date_trunc('day', tz)
date_trunc('month', ts)::date; date_trunc('year', d)::text; date_diff('day', d, ts); date_diff('month', d, ts)
date_diff('year', d, ts); date_diff('hour', ts, TIMESTAMP '2024-04-01'); date_diff('week', d, ts)
date_diff('day', ts, TIMESTAMP '2024-04-01'); date_diff('minute', tz, ts)
strftime(d, '%Y-%m'); strftime(ts, '%d/%m/%Y %H:%M:%S'); strftime(tz, '%Y-%m-%dT%H'); strftime(d, 'week of %b %-d')
strptime('31/03/2024 02:30', '%d/%m/%Y %H:%M'); tz AT TIME ZONE 'Asia/Tokyo'
ts AT TIME ZONE 'Asia/Tokyo'; timezone('UTC', tz); [id, n][1]; list_contains([1, 2], id)
row_number() OVER (ORDER BY n); rank() OVER (ORDER BY x DESC); lag(n) OVER (ORDER BY id); ntile(2) OVER (ORDER BY id)
sum(price) OVER (ORDER BY id); avg(price) OVER (); price / sum(price) OVER (); first_value(s) OVER (ORDER BY d)
n IN (SELECT id FROM t); n NOT IN (SELECT id FROM t); (n IN (SELECT id FROM t)) IS NULL; (x * 1e20)::text
(x / 1e9)::text; try_cast(s || 'd' AS double); try_cast('2024' AS date); upper('ß' || s); ln(n - n); x::decimal(9,2)
epoch(tz - TIMESTAMPTZ '2024-03-30 12:00:00+00'); TIMESTAMP '2024-10-27 02:30:00'::timestamptz; chr(233 + id::int)
regexp_replace(s, 'b*', '-', 'g'); regexp_replace(s, '(a)|(b)', '\20\0'); strptime('20240131', '%Y%m%d')
"""

AGGREGATES = r"""
count(*); count(DISTINCT flag); count(*) FILTER (WHERE flag); count_if(flag); sum(n); sum(flag::int); sum(flag)
sum(price); avg(price); avg(n); sum(price) / count(*); round(avg(price), 2); min(s); max(tz); median(x); median(n)
median(price); quantile_cont(x, 0.25); quantile_disc(x, 0.5); stddev(x); var_pop(n); bool_and(flag)
bool_or(flag); arg_max(s, x); min_by(s, x); string_agg(s, ',' ORDER BY id)
count(DISTINCT (n, flag)); max(d) - min(d)
sum(n * 1000000000000000000 / 1); any_value(n) IS NOT NULL
"""

QUERIES = [
    "SELECT flag, count(*) AS n FROM t GROUP BY ALL ORDER BY ALL",
    "SELECT * EXCLUDE (s) REPLACE (n + 1 AS n) FROM t",
    "SELECT * EXCLUDE (s, tz) FROM t",
    "SELECT id FROM t QUALIFY row_number() OVER (PARTITION BY flag ORDER BY x DESC) = 1",
    "SELECT DISTINCT ON (flag) flag, id FROM t ORDER BY flag, x",
    "SELECT id FROM t ORDER BY n LIMIT 2",
    "SELECT id FROM t ORDER BY n DESC LIMIT 2 OFFSET 1",
    "SELECT id + 1 AS next, next * 2 AS twice FROM t WHERE next > 2",
    "WITH a AS (SELECT id, d, price FROM t) SELECT a.d - b.d, a.price / 3 FROM a JOIN t AS b USING (id)",
    "SELECT * FROM t AS a JOIN (SELECT 1 AS z, id FROM t) AS b USING (id)",
    "SELECT id FROM t AS a WHERE NOT EXISTS (SELECT 1 FROM t AS b WHERE b.id = a.n)",
    "SELECT id FROM t AS a ANTI JOIN t AS b ON a.id = b.n",
    "SELECT id, (SELECT max(x) FROM t AS b WHERE b.id < a.id) AS top FROM t AS a",
    "SELECT id FROM t EXCEPT SELECT n FROM t",
    "SELECT flag, sum(n) FROM t GROUP BY ROLLUP (flag)",
    "SELECT date_trunc('year', d) AS year, price / 3 AS third, count(*) FROM t GROUP BY year, 2 HAVING count(*) > 0",
    "SELECT id, unnest(string_split(s, ',')) AS part FROM t",
    "FROM t SELECT id WHERE flag",
    "SELECT id FROM t WHERE n NOT IN (SELECT id FROM t) OR NOT (n IN (SELECT id FROM t) OR flag)",
    "SELECT i FROM range(1, 4) AS r(i) UNION ALL SELECT i FROM range(4, 1) AS r(i)",
    "SELECT day FROM generate_series(DATE '2024-03-30', DATE '2024-04-02', INTERVAL 1 DAY) AS g(day)",
    "SELECT count(*), sum(n), count_if(flag), string_agg(s) FROM t WHERE FALSE",
]
REFUSED = ["hash(id)", "s[2]", "printf('%d', id)", "n > ALL (SELECT id FROM t)", "tz + id * INTERVAL 1 DAY", "ts - d"]
PATTERNS = r"""
a|ab ab$ a$\n (?m)a$\n^ . .+ (?s).+ \s+ \S+ [\s]+ [^\S]+ \w+ \d+ \b.+\b é\b. (?i)É. [[:alpha:]]+ [[:^digit:]]+
[[:word:]]+ [a[]+ []a]+ [^]a]+ [a&&b]+ \pL+ \p{Greek}+ \p{^Greek}+ \PL \p{Any} a{2} a{,2} a{ (?P<first_name>a)b
\Qa.\E \Qa. \x41 \x{e9}a \012 \v (?U)a+ [^a] \$\{x\}
""".split()
TEXTS = ["a", "A", "ab", "aa", "ab\n", "a\n", "\n", "\r", "\v", " \t", "éa", "αβ", "😀", "٣", "12", "a[", "]", "&"]
TEXTS += ["a{,2}", "a{", "a.", "\u2028", "${x}", ""]


@pytest.fixture(scope="module")
def engines(spark_address):
    with open_store(spark_address).session(ZONE, read_only=True) as session, DuckDB(ZONE) as local:
        rows = local.stage(local.relation(f"({ROWS})"))
        yield {"duckdb": (local, rows), "spark": (session.engine, session.engine.bring(local, rows))}


def run(engines, name, sql, dialect="duckdb"):
    engine, rows = engines[name]
    result = bind(parse_select(sql, dialect), {"t": rows}, engine)
    found = engine.fetch(f"SELECT * FROM {result.sql} AS t")
    # Adding 0.0 drops the sign of a zero.
    return list(result.columns.items()), spelt([v + 0.0 if isinstance(v, float) else v for v in row] for row in found)


@pytest.mark.parametrize(
    "sql",
    [
        *(f"SELECT id, {columns} FROM t" for columns in outputs(VALUES)),
        *(f"SELECT {columns} FROM t" for columns in outputs(AGGREGATES)),
        *QUERIES,
    ],
    ids=lambda sql: sql[7:60],
)
def test_the_same_table(engines, sql):
    assert run(engines, "spark", sql) == run(engines, "duckdb", sql)


@pytest.mark.parametrize("value", REFUSED)
def test_what_could_differ_is_refused(engines, value):
    with pytest.raises(QueryError, match="Spark"):
        run(engines, "spark", f"SELECT {value} FROM t")


def test_sql_that_only_spark_knows_runs_as_written(engines):
    _, rows = run(engines, "spark", "SELECT soundex(s) AS sound FROM t WHERE id = 1", "spark")
    assert rows == ["['A120']"]


def test_patterns_match_the_same_texts(engines):
    def matches(engine):
        texts = ", ".join(f"({engine.dialect.text(text)})" for text in TEXTS)
        tests = ", ".join(engine.dialect.matches("s", pattern) for pattern in PATTERNS)
        rows = engine.fetch(f"SELECT s, {tests} FROM (VALUES {texts}) AS t (s)")
        return {pattern: {row[0] for row in rows if row[place]} for place, pattern in enumerate(PATTERNS, 1)}

    assert matches(engines["spark"][0]) == matches(engines["duckdb"][0])
