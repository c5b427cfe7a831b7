"""A table that is partitioned by another date than its input must say how much of the input it reads."""

from datetime import timedelta

import pytest

from quality_pipeline.errors import QualityPipelineError
from quality_pipeline.project.graph import load_project


def daily(column):
    return f"timezone: UTC\npartitions: {{every: day, column: {column}, start: 2024-01-01}}\n"


SOURCE = "source: '{partition}.csv'\ncolumns: {d: {type: date}, event: {type: date}}\n" + daily("d")
FILES = {"o.yml": SOURCE, "p.yml": SOURCE, "days.sql": "select 1", "t.yml": daily("d")}


@pytest.mark.parametrize(
    "select",
    [
        "from o",
        "select max(d) as d, count(*) from o",
        "select x.* exclude (event) from O as x join days using (id)",
        "select date_trunc('day', D)::date as d, count(*) from o group by 1",
        "select time_bucket(interval 1 day, d at time zone 'UTC') as d from o",
        "select $partition_start::date as d, count(*) from o, p",
        "with a (x) as (select d::date from o), b as (from a) select x as d from (from b)",
        "select d, 1 from o union all select date(d), 2 from p union all select d, 3 from o",
        "(from o) union all (from p)",
        "select o.d from o join p using (d)",
        "select coalesce(o.d, p.d) as d from o full join p on o.id = p.id and o.d = p.d",
        "select days.day as d from days left join o on o.d = days.day",
        "select d, n / (select sum(n) from o) from o",
    ],
)
def test_a_partition_column_that_comes_from_the_inputs_needs_no_word(folder, select):
    assert load_project(folder.write(FILES | {"t.sql": select}).path).table("t").reads == {}


@pytest.mark.parametrize(
    "select",
    [
        "select event as d from o",
        "select d + 1 as d from o",
        "select (d - interval 1 day)::date as d from o",
        "select d at time zone 'Asia/Tokyo' as d from o",
        "select min(d) as d from o group by id",
        "select coalesce(event, d) as d from o",
        "select * replace (event as d) from o",
        "select * rename (event as d, d as loaded) from o",
        "with a as (select event as d from o) from a",
        "with a (d, event) as (select event, d from o) from a",
        "select d from o as x (event, d)",
        "select d from o union all select event from o",
        "select d, event from p union all select event, d from o",
        "select p.d from p join o using (id)",
        "select p.d from p join o on p.d = o.d or p.id = o.id",
        "select days.d from days join o on o.event = days.d",
    ],
)
def test_any_other_is_refused_until_it_says_what_it_reads(folder, select):
    with pytest.raises(QualityPipelineError, match=r"t\.yml: .* `reads: \{o: all\}`"):
        load_project(folder.write(FILES | {"t.sql": select}).path)
    folder.write({"t.yml": daily("d") + "reads: {O: 3d}"})
    assert dict(load_project(folder.path).table("t").reads) == {"o": timedelta(days=3)}


def test_a_function_is_refused_where_its_input_has_its_partition_column(folder):
    folder.write(FILES | {"assets.py": "@qp.table\ndef t(o):\n    return o", "t.yml": daily("event")})
    with pytest.raises(QualityPipelineError, match="could miss rows"):
        load_project(folder.path)
    for contract, reads in ((daily("event") + "reads: {o: all}", {"o": None}), (daily("d"), {}), (daily("day"), {})):
        assert load_project(folder.write({"t.yml": contract}).path).table("t").reads == reads


@pytest.mark.parametrize(
    ("contract", "says"),
    [
        (daily("d") + "reads: {p: 1d}", "names `p`, which t and its checks do not read"),
        (daily("d") + "reads: {days: 1d}", "`days` has no partitions"),
        (daily("d") + "reads: {o: most}", "line 3: .* neither `all` nor a duration"),
        ("reads: {o: all}", "reads all of each input already"),
    ],
)
def test_a_wrong_reads_is_refused(folder, contract, says):
    with pytest.raises(QualityPipelineError, match=says):
        load_project(folder.write(FILES | {"t.sql": "from o, days", "t.yml": contract}).path)
