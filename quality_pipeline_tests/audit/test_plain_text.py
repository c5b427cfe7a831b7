"""Whatever the quick way takes, it reads as the parser does."""

import random
from itertools import product

import pyarrow as pa
import pytest

from quality_pipeline.audit.parsing import Parser
from quality_pipeline.audit.plain_text import quick_parse, respelt, spelt_as_cast
from quality_pipeline.contracts.reading import ReadOptions
from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.engines.duckdb.engine import DuckDB


def mutations(texts, alphabet):
    for text in texts:
        for at in range(len(text) + 1):
            yield text[:at] or text
            yield from (text[:at] + mark + text[at + skip :] for mark in alphabet for skip in (0, 1))


def long_numbers(count):
    draw = random.Random(1)
    for _ in range(count):
        whole, part = ("".join(draw.choices("0019", k=draw.randint(0, most))) for most in (42, 22))
        yield draw.choice(["", "-"]) + whole[: draw.randint(1, 42)] + draw.choice(["", f".{part}", ".000"])


def short_floats(count):
    draw = random.Random(2)
    for _ in range(count):
        whole, part = ("".join(draw.choices("00123789", k=draw.randint(0, 9))) for _ in range(2))
        yield draw.choice(["", "-"]) + draw.choice([whole, "0"]) + draw.choice([".", ".000"]) + part


NUMBERS = [
    *("".join(marks) for size in (1, 2, 3, 4) for marks in product("-.05", repeat=size)),
    *mutations(["1.234", "99.99", "-999"], "+/xe_, 9"),
    *(
        str(sign * (2**bits + step)) + end
        for bits in (53, 63, 64, 127)
        for sign in (1, -1)
        for step in (-1, 0, 1)
        for end in ("", ".0")
    ),
    *("0x1F", "nan", "inf", "1e999", "0." + "0" * 400 + "1", "9" * 400),
    *long_numbers(300),
]
TEMPORAL = [*mutations(["2024-02-29", "0001-01-01", "2023-12-31 23:59:59.123456", "1969-01-31T20:00:00"], "046-:. TZ+")]
ZONED = [*mutations(["0001-01-01T00:00:00Z", "2023-12-31 23:59:59.123456Z", "2024-02-29T20:00Z"], "046-:. TZz+")]
ZONED += ["2024-01-31T12Z", "2024-01-31Z", "2024-01-31T12:00:00.Z", "2024-01-31T12:00:00+01:00"]


@pytest.mark.integration
@pytest.mark.parametrize(
    ("kind", "delimiter", "read"),
    [
        *((kind, ",", {}) for kind in ("integer", "float", "decimal(4,2)", "decimal(38,10)", "date", "timestamp")),
        ("timestamptz", ",", {}),
        ("integer", ";", {}),
        ("float", ";", {"decimal": ",", "thousands": "."}),
        ("float", ",", {"missing": ("-999", "nan")}),
    ],
)
def test_the_quick_way_agrees_with_the_parser(kind, delimiter, read):
    parser, wanted = Parser(ReadOptions(**read), {"t.csv": delimiter}, False, False), ColumnType.named(kind)
    texts = {"date": TEMPORAL, "timestamp": TEMPORAL, "timestamptz": ZONED}.get(kind, NUMBERS)
    with DuckDB() as engine:
        table = engine.register(pa.table({"n": texts}))
        parsed = dict(engine.fetch(f"SELECT t.n, {parser.parse('t.n', wanted, None)} FROM {table} AS t"))
    quick = {text: quick_parse(parser, pa.array([text, None]), wanted, None) for text in texts}
    taken = {text: values.to_pylist() for text, values in quick.items() if values is not None}
    assert len(taken) > 20
    assert taken == {text: [parsed[text], None] for text in taken}


@pytest.mark.integration
@pytest.mark.parametrize(
    "kind, texts", [("integer", NUMBERS), ("float", [*NUMBERS, *short_floats(300)]), ("date", TEMPORAL)]
)
def test_an_original_is_left_out_only_if_its_value_gives_it_back(kind, texts):
    parser = Parser(ReadOptions(missing=("-999",)), {"t.csv": ","}, False, False)
    cells = {text: pa.array([None, text, None]) for text in texts}
    quick = {text: quick_parse(parser, cells[text], ColumnType.named(kind), None) for text in texts}
    taken = {text: values for text, values in quick.items() if values is not None}
    with DuckDB() as engine:
        table = engine.register(pa.table({"typed": list(taken), "parsed": [values[1] for values in taken.values()]}))
        again = respelt("parsed", ColumnType.named(kind), "length(typed)::INTEGER")
        same = {text for (text,) in engine.fetch(f"SELECT typed FROM {table} WHERE typed = {again}")}
    left_out = {text for text, values in taken.items() if spelt_as_cast(cells[text], values)}
    assert len(left_out) > 5
    assert left_out <= same if kind == "float" else left_out == same
