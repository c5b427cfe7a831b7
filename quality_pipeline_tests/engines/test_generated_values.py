"""Every translated function of numbers, dates and times gives DuckDB's result on thousands of generated values."""

import math
from contextlib import ExitStack

import pyarrow as pa
import pytest
import sqlglot

from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.engines.postgres.sql.rewrite import PostgresRewriter
from quality_pipeline.engines.select import bind, parse_select
from quality_pipeline.engines.spark.sql.rewrite import SparkRewriter
from quality_pipeline.engines.translation.operands import name_of
from quality_pipeline.engines.translation.texts import TEXTS
from quality_pipeline.errors import QueryError
from quality_pipeline.stores.urls import open_store
from quality_pipeline_tests.engines.generated_values import generated_table

PARTS = "year quarter month week day hour minute second millisecond microsecond".split()
FIELDS = [*PARTS, *"dayofweek isodow dayofyear dayofmonth weekofyear isoyear epoch".split()]
STAMP = "%Y %y %m %d %j %G %V %u %H %I %M %S %f %p %B %b %A %a %-d %-m %-H %%"

# One query for each line. `~` marks a result whose last digits may differ.
NUMBERS = """
n + k; big - n; n * k; x + y; x - price; y * x; price + wide; price * price; price * n; wide * k; -y; -price; abs(y)
n / k; big / n; y / x; x / y; price / k; price / price; wide / k; n / 0; n // k; big // k; x // k; price // k; n // -7
n % k; big % k; price % k; price % 0.7; wide % 0.07; x % n; x % k; y % 0.5; abs(price); abs(big); n & k; big | n
round(x); round(x, 1); round(x, 2); round(x, 3); round(x, 4); round(x, -1); round(x, -2); round(price / 3, 2)
round(y); round(y, 0); round(y, 2); round(y, 6); round(y, 12); round(y, -1); round(y, -5)
round(x::FLOAT, 2)::DOUBLE; (x::FLOAT / n)::DOUBLE; (x::FLOAT * n)::DOUBLE; (x::FLOAT + k)::DOUBLE; (k / 10)::FLOAT
round(price); round(price, 2); round(price, -1); round(price, 5); round(wide, 4); round(n, -1); round(big, -3)
round(y, 20); round(unit, 15); round(n, 1)
trunc(y); trunc(price); trunc(price, 1); trunc(n); trunc(n, -1); trunc(x, 1); trunc(wide)
floor(y); ceil(y); floor(price); ceil(price); floor(wide); floor(big); ceil(big); sign(y); sign(price); sign(big)
isnan(y); isinf(y); isfinite(y); isfinite(price); sqrt(abs(y)); sqrt(x); sqrt(price); pi(); random() < 1; ~radians(x)
~ln(y); ~ln(price); ~log(y); ~log10(n); ~log2(x); ~exp(y); ~exp(k); ~pow(x, k); ~pow(abs(x), unit); pow(k, 2)
~sin(y); ~cos(y); ~tan(x); ~asin(unit * 2); ~acos(unit * 2); ~atan(y); ~atan2(x, k); ~pow(x, 0.5)
greatest(x, y); least(y, n); greatest(price, n, k); least(big, wide); coalesce(price, x); nullif(n, 0); nullif(x, price)
x < y; y = y; x = price; n < price; big > y; wide > x; x BETWEEN price AND n; if(flag, price, x); x IN (0.5, 1.5, 2.5)
x::BIGINT; x::INTEGER; price::BIGINT; wide::BIGINT; flag::INTEGER; flag::DOUBLE; n::BOOLEAN; y::BOOLEAN; price::BOOLEAN
x::DECIMAL(18,2); x::DECIMAL(18,0); x::DECIMAL(38,10); (x / 7)::DECIMAL(18,6); price::DECIMAL(12,1); big::DECIMAL(38,2)
big::DOUBLE; price::DOUBLE; wide::DOUBLE; price::FLOAT::DOUBLE; x::FLOAT::DOUBLE; n::FLOAT::DOUBLE
(x / 7)::TEXT; least(abs(y), 1e25)::DECIMAL(38,10); round(unit, 0)::TEXT; ceil(unit)::TEXT; wide::DECIMAL(20,2)
y::TEXT; x::TEXT; price::TEXT; wide::TEXT; big::TEXT; y::TEXT::DOUBLE; price::TEXT::BIGINT; price::TEXT::DECIMAL(12,1)
TRY_CAST(big AS INTEGER); TRY_CAST(price AS SMALLINT); TRY_CAST(wide AS DECIMAL(9,2)); TRY_CAST(price::TEXT AS SMALLINT)
TRY_CAST(price::TEXT AS DECIMAL(5,1)); TRY_CAST(x::TEXT AS DOUBLE); TRY_CAST(('2023-' || k || '-' || n % 33) AS DATE)
"""
TIMES = f"""
d + k::INTEGER; d - k::INTEGER; d - d2; d + INTERVAL (k) MONTH; d - INTERVAL (k) YEAR; d + INTERVAL (k) HOUR
ts + INTERVAL (k) MONTH; ts - INTERVAL (k) QUARTER; ts + INTERVAL (k) WEEK; ts + INTERVAL (n) SECOND
ts + to_days(k::INT); epoch_us(ts); epoch_us(tz); epoch_us(d); epoch(tz - ts); epoch(d - tz)
tz + INTERVAL (k) MONTH; tz + INTERVAL 1 DAY; tz - INTERVAL 1 DAY; tz + INTERVAL (k) HOUR; tz + INTERVAL (n) MILLISECOND
INTERVAL 1 WEEK + tz; tz - INTERVAL 1 MONTH + INTERVAL 1 MONTH; tz + INTERVAL (k) DAY; tz - INTERVAL (k) YEAR
date_add(d, INTERVAL 1 MONTH); date_add(d, k::INTEGER); date_add(ts, INTERVAL '90 minutes'); last_day(d); last_day(tz)
epoch(ts - ts2); epoch(ts - d); epoch(tz - tz2); ts - ts2 > INTERVAL 30 DAY; ts2 + (ts - ts2); epoch(INTERVAL (k) DAY)
hour(ts - ts2); day(ts - ts2); extract(minute FROM ts - ts2); day(tz - tz2); epoch(INTERVAL (k) YEAR)
ts::DATE; tz::DATE; date(ts); d::TIMESTAMP; tz::TIMESTAMP; d::TIMESTAMPTZ; ts::TIMESTAMPTZ; ts < tz; d < ts; d <= tz
d::TEXT; ts::TEXT; tz::TEXT; d::TEXT::DATE; ts::TEXT::TIMESTAMP; tz::TEXT::TIMESTAMPTZ; ts::TEXT::TIMESTAMPTZ
tz AT TIME ZONE 'America/New_York'; ts AT TIME ZONE 'America/New_York'; timezone('Australia/Lord_Howe', ts)
timezone('America/Sao_Paulo', ts); timezone('Asia/Kolkata', tz); timezone('UTC', ts); timezone('Asia/Tokyo', d)
to_timestamp(n); to_timestamp(x); to_timestamp(price); to_timestamp(epoch(ts)); make_date(2000 + k, abs(k) % 12 + 1, 28)
dayname(d); monthname(tz); strftime(d, '{STAMP}'); strftime(ts, '{STAMP}'); strftime(tz, '{STAMP}')
strftime(ts, '%g'); strptime(strftime(ts, '%d/%m/%Y %H:%M'), '%d/%m/%Y %H:%M')
strptime(strftime(d, '%Y%m%d'), '%Y%m%d'); strptime(strftime(d, '%-d %B %Y'), '%d %B %Y')
d < current_date - 9000; tz < now() - INTERVAL 30 YEAR; year(current_timestamp) > 2000; year(localtimestamp) > 2000
date_trunc('week', ts::DATE); date_trunc('month', DATE '2024-02-29')
extract(dow FROM d); extract(doy FROM tz); date_part('week', ts); datepart('second', ts); extract(epoch FROM tz)
time_bucket(INTERVAL 15 MINUTE, ts); time_bucket(INTERVAL '7 hours', tz); time_bucket(INTERVAL 1 DAY, tz)
time_bucket(INTERVAL 2 WEEK, d); time_bucket(INTERVAL 5 MONTH, d); time_bucket(INTERVAL 1 YEAR, ts)
"""
TIMES += "\n".join(
    "; ".join(template.format(word) for word in words)
    for words, templates in [
        (FIELDS, ["{}(d)", "{}(ts)", "{}(tz)"]),
        (PARTS, ["date_trunc('{}', d)", "date_trunc('{}', ts)", "date_trunc('{}', tz)"]),
        (PARTS, [f"date_diff('{{}}', {pair})" for pair in ("d, d2", "ts, ts2", "tz, tz2", "d, tz")]),
    ]
    for template in templates
)
AGGREGATES = """
count(); count(y); count(DISTINCT k); count_if(flag); sum(n); sum(price); sum(wide); ~sum(abs(x)); sum(flag)
min(y); max(y); min(price); max(tz); min(d); bool_and(flag); bool_or(flag); any_value(bucket); grouping(bucket)
avg(n); avg(price); ~avg(wide); ~avg(big); ~mean(abs(x)); avg(DISTINCT k); round(avg(price), 2)
avg(price) FILTER (flag); median(x) FILTER (flag); median(price) FILTER (flag); quantile_cont(price, 0.5)
median(n); median(x); median(price); ~quantile_cont(x, 0.3); ~quantile_cont(n, 0.9); quantile_disc(n, 0.3)
quantile_disc(price, 0.5); quantile_disc(y, 0.75); quantile_disc(d, 0.5); arg_max(x, id); arg_min(d, id)
~stddev(x); ~stddev_samp(price); ~stddev_pop(n); ~variance(x); ~var_pop(k); ~covar_samp(x, k); ~covar_pop(price, k)
~corr(x, k); first(x ORDER BY id); string_agg(price, ' ' ORDER BY id); string_agg(ts, ' ' ORDER BY id)
percentile_cont(0.5) WITHIN GROUP (ORDER BY x); percentile_disc(0.9) WITHIN GROUP (ORDER BY price); mode(bucket)
~percentile_cont(0.9) WITHIN GROUP (ORDER BY n) FILTER (flag); string_agg(DISTINCT k, '{}' ORDER BY k DESC)
"""
WINDOWS = """
row_number() OVER w; rank() OVER (ORDER BY y); dense_rank() OVER (ORDER BY price DESC); ntile(7) OVER w
percent_rank() OVER (ORDER BY k); cume_dist() OVER (ORDER BY d); lag(x) OVER w; lead(price, 2, 0) OVER w
first_value(tz) OVER w; last_value(n) OVER w; nth_value(d, 2) OVER w; sum(price) OVER w; avg(price) OVER w
"""
QUERIES = {
    **dict.fromkeys([*NUMBERS.strip().splitlines(), *TIMES.strip().splitlines()], "SELECT id, {} FROM t"),
    **dict.fromkeys(AGGREGATES.strip().splitlines(), "SELECT bucket, {} FROM t GROUP BY GROUPING SETS (bucket)"),
    **dict.fromkeys(WINDOWS.strip().splitlines(), "SELECT id, {} FROM t WINDOW w AS (PARTITION BY bucket ORDER BY id)"),
}
# What each engine refuses, by how the expression starts.
REFUSED = {
    "postgres": ("x % ", "y % ", "n & ", "big | ", "trunc(x, ", "~log2(", "strptime("),
    "spark": (
        *("trunc(x, ", "trunc(n, ", "trunc(price, ", "quantile_disc(d,", "first(", "strftime(ts, '%g')"),
        *("ts + to_days(", "hour(ts - ", "day(ts - ", "day(tz - ", "extract(minute FROM ts - ", "epoch(INTERVAL (k) Y"),
    ),
}
REFUSED_BY_BOTH = ("date_diff('week', tz,", "date_diff('week', d, tz)")
# The forms for text and lists, which the tests of each engine's SQL compare.
OTHER_FORMS = {*TEXTS, *"lower upper substring left right chr uuid strlen reverse split sha2".split()}
OTHER_FORMS |= {"regexplike", "regexpreplace", "regexpextract", "array", "arraycontains"}
NEW_YORK, SAO_PAULO = "America/New_York", "America/Sao_Paulo"


def cases():
    for line in QUERIES:
        everyday = line.startswith(("round(", "x::", "epoch(", "median("))
        for zone in (NEW_YORK, SAO_PAULO) if "tz" in line.lower() else (NEW_YORK,):
            name = f"{zone[8:]}-{line[:40]}"
            marks = pytest.mark.integration if everyday and zone == NEW_YORK else pytest.mark.slow
            yield pytest.param("postgres", zone, line, marks=marks, id=f"postgres-{name}")
            yield pytest.param("spark", zone, line, marks=pytest.mark.spark, id=f"spark-{name}")


@pytest.fixture(scope="module")
def tables(request):
    """Gives the generated table in DuckDB and in another engine, as two pairs of an engine and its rows."""
    opened, table = {}, generated_table()

    def open_both(name, zone):
        if name == "spark":
            url = request.getfixturevalue("spark_address")
        else:
            url = stack.enter_context(request.getfixturevalue("postgres").database())
        local, engine = stack.enter_context(DuckDB(zone)), stack.enter_context(open_store(url).session(zone)).engine
        rows = local.stage(local.relation(local.feed(table.schema, table.to_batches())))
        opened[name, zone] = (local, rows), (engine, engine.bring(local, rows))
        return opened[name, zone]

    with ExitStack() as stack:
        yield lambda *key: opened.get(key) or open_both(*key)


@pytest.mark.parametrize(("name", "zone", "line"), list(cases()))
def test_the_same_values(tables, name, zone, line):
    sides = tables(name, zone)

    def columns(engine, rows, expressions):
        outputs = ", ".join(f"{expression.lstrip('~')} AS v{place}" for place, expression in enumerate(expressions))
        result = bind(parse_select(QUERIES[line].format(outputs)), {"t": rows}, engine)
        found = engine.stream(result).read_all()
        return [listed(column) for column in found.sort_by(found.column_names[0]).columns[1:]]

    expressions = line.split("; ")
    for refused in [each for each in expressions if each.startswith(REFUSED[name] + REFUSED_BY_BOTH)]:
        with pytest.raises(QueryError, match="has no known equal"):
            columns(*sides[1], [refused])
        expressions.remove(refused)
    wanted, got = (columns(*side, expressions or ["1"]) for side in sides)
    differences = {
        expression: [pair for pair in zip(ours, theirs, strict=True) if not same(*pair, roughly="~" in expression)][:3]
        for expression, ours, theirs in zip(expressions, wanted, got, strict=False)
    }
    assert {expression: pairs for expression, pairs in differences.items() if pairs} == {}


@pytest.mark.parametrize(("name", "rewriter"), [("postgres", PostgresRewriter), ("spark", SparkRewriter)])
def test_every_form_is_compared(name, rewriter):
    compared = [each for line in QUERIES for each in line.split("; ") if not each.startswith(REFUSED[name])]
    trees = (sqlglot.parse_one(expression.lstrip("~"), "duckdb") for expression in compared)
    used = {name_of(node) for tree in trees for node in tree.walk()}
    assert {*rewriter.scalars, *rewriter.aggregates} - used - OTHER_FORMS == set()


def listed(column):
    """Timestamps become integers, as Python takes the two times of an hour that the clocks repeat for equal."""
    return (column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column).to_pylist()


def same(one, other, *, roughly):
    if isinstance(one, float) and isinstance(other, float):
        return repr(one) == repr(other) or (roughly and math.isclose(one, other, rel_tol=1e-12, abs_tol=1e-14))
    return one == other
