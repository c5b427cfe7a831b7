import random
from datetime import UTC, date, datetime
from decimal import Decimal
from fractions import Fraction

import pyarrow as pa
import pytest

from quality_pipeline.audit.parsing import Parser, hint
from quality_pipeline.contracts.reading import ReadOptions
from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.engines.duckdb.engine import DuckDB


@pytest.fixture(scope="module")
def parse():
    with DuckDB("Europe/Amsterdam") as engine:

        def parse(texts, kind, format=None, delimiter=",", zoned=True, iso_dates=False, **read):
            parser = Parser(ReadOptions(**read), {"t.csv": delimiter}, iso_dates, zoned)
            value = parser.parse("t.n", ColumnType.named(kind), format)
            table = engine.register(pa.table({"n": list(texts), "p": list(texts)}))
            return dict(engine.fetch(f"SELECT t.n, {value} FROM {table} AS t"))

        yield parse


def refused(*texts):
    return dict.fromkeys(texts)


@pytest.mark.parametrize(
    ("kind", "settings", "values"),
    [
        ("integer", {}, {"17850.0": 17850, "+007": 7, "1.5e3": 1500, "9007199254740993.0": 9007199254740993}),
        ("integer", {}, refused("2.6", "0x1F", "1_000", "1e-1", "9223372036854775808", "٣", "-", "1,000", "true")),
        ("float", {}, {".5": 0.5, "1E-7": 1e-7, "-inf": float("-inf"), "1.234": 1.234}),
        ("float", {}, refused("1e999", "9007199254740993", "12,5", "1,234", "5%", "$5")),
        ("float", {"delimiter": ";"}, {"12,5": 12.5, "12.5": 12.5, "0,125": 0.125, "1234,567": 1234.567}),
        ("float", {"delimiter": ";"}, refused("1,234", "1.234", "1.234,5", "1,2,3")),
        ("float", {"decimal": ",", "thousands": "."}, {"1.234": 1234, "1,234": 1.234, **refused("0.123", "1.23")}),
        ("float", {"decimal": ",", "thousands": " "}, {"1\u202f234,5": 1234.5}),
        ("float", {"missing": ("-999",)}, refused("-999")),
        ("decimal(4,2)", {}, {"2.500": Decimal("2.5"), ".01199E+3": Decimal("11.99"), **refused("2.505", "100")}),
        ("boolean", {}, {"TRUE": True, "n": False, **refused("2", "on")}),
        ("date", {}, dict.fromkeys(["2024-01-31", "20240131", "2024-01-31T00:00:00"], date(2024, 1, 31))),
        ("date", {}, refused("03/04/2024", "2024-02-30", "0000-01-01", "2024-01-31 10:00", "infinity", "45322")),
        ("date", {"format": "%d/%m/%Y"}, {"3/4/2024": date(2024, 4, 3), **refused("03/04/24", "2024-04-03")}),
        ("date", {"format": "%d/%m/%Y", "iso_dates": True}, {"2024-04-03": date(2024, 4, 3)}),
        ("date", {"format": "%Y%m%d"}, {"20240111": date(2024, 1, 11), **refused("2024111")}),
        ("timestamp", {}, refused("2024-01-01T10:00Z", "2024-01-01 10:00:00.1234567")),
        (
            "timestamptz",
            {},
            dict.fromkeys(
                ["2024-01-01T10:00Z", "2024-01-01 12:00 +0200", "2024-01-01 11:00"],
                datetime(2024, 1, 1, 10, tzinfo=UTC),
            ),
        ),
        ("timestamptz", {}, refused("2024-03-31 02:30", "2024-10-27 02:30")),
        ("timestamptz", {"zoned": False}, refused("2024-01-01 11:00")),
    ],
)
def test_text_takes_a_type_only_without_loss_or_doubt(parse, kind, settings, values):
    assert parse(values, kind, **settings) == values


@pytest.mark.parametrize(
    ("kind", "scale", "limit"), [("integer", 0, 2**63), ("decimal(4,2)", 2, 100), ("decimal(38,10)", 10, 10**28)]
)
def test_any_spelling_of_a_number_gives_its_exact_value_or_nothing(parse, kind, scale, limit):
    chance = random.Random(1)

    def digits():
        return "".join(chance.choices("0001599", k=chance.choice([1, 2, 5, 19, 30])))

    texts = [
        chance.choice(["", "-", "+"])
        + digits()
        + chance.choice(["", f".{digits()}"])
        + chance.choice(["", f"e{chance.randint(-20, 20)}"])
        for _ in range(1000)
    ]
    exact = {text: Fraction(text) for text in texts}
    fitting = {text: n if (n * 10**scale).denominator == 1 and abs(n) < limit else None for text, n in exact.items()}
    assert parse(texts, kind) == fitting


@pytest.mark.parametrize(
    ("text", "kind", "setting"),
    [
        ("1,234", "float", "read.thousands"),
        ("03/04/2024", "date", "format"),
        ("NA", "integer", "read.missing"),
        ("2024-01-01 10:00", "timestamptz", "timezone"),
        ("2024-01-01T10:00Z", "timestamp", "timestamptz"),
    ],
)
def test_a_refused_value_names_the_setting_that_reads_it(text, kind, setting):
    assert setting in hint([text], ColumnType.named(kind), None)
