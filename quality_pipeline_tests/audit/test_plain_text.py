"""Whatever the quick way takes, it reads as the parser does."""

import random
from itertools import product

import pyarrow as pa
import pytest

from quality_pipeline.audit.parsing import Parser
from quality_pipeline.audit.plain_text import quick_parse, spelt_as_cast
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


@pytest.mark.integration
@pytest.mark.parametrize(
    ("kind", "delimiter", "read"),
    [
        *((kind, ",", {}) for kind in ("integer", "float", "decimal(4,2)", "decimal(38,10)", "date", "timestamp")),
        ("integer", ";", {}),
        ("float", ";", {"decimal": ",", "thousands": "."}),
        ("float", ",", {"missing": ("-999", "nan")}),
    ],
)
def test_the_quick_way_agrees_with_the_parser(kind, delimiter, read):
    parser, wanted = Parser(ReadOptions(**read), {"t.csv": delimiter}, False, False), ColumnType.named(kind)
    texts = TEMPORAL if kind in ("date", "timestamp") else NUMBERS
    with DuckDB() as engine:
        table = engine.register(pa.table({"n": texts}))
        parsed = dict(engine.fetch(f"SELECT t.n, {parser.parse('t.n', wanted, None)} FROM {table} AS t"))
    quick = {text: quick_parse(parser, pa.array([text, None]), wanted, None) for text in texts}
    taken = {text: values.to_pylist() for text, values in quick.items() if values is not None}
    assert len(taken) > 20
    assert taken == {text: [parsed[text], None] for text in taken}


@pytest.mark.integration
@pytest.mark.parametrize("kind, texts", [("integer", NUMBERS), ("date", TEMPORAL)])
def test_an_original_is_left_out_only_if_its_value_gives_it_back(kind, texts):
    parser = Parser(ReadOptions(missing=("-999",)), {"t.csv": ","}, False, False)
    cells = {text: pa.array([None, text, None]) for text in texts}
    quick = {text: quick_parse(parser, cells[text], ColumnType.named(kind), None) for text in texts}
    taken = {text: values for text, values in quick.items() if values is not None}
    with DuckDB() as engine:
        table = engine.register(pa.table({"typed": list(taken), "parsed": [values[1] for values in taken.values()]}))
        same = {text for (text,) in engine.fetch(f"SELECT typed FROM {table} WHERE typed = CAST(parsed AS VARCHAR)")}
    assert same and same == {text for text, values in taken.items() if spelt_as_cast(cells[text], values)}
