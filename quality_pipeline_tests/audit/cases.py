"""Random tables with random contracts, for comparing any engine or format with the oracle.

Values come from small pools, so that duplicates, bounds that are just met, and missing values are all common.
"""

import csv
import json
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
from hypothesis import strategies as st

from quality_pipeline_tests.audit.oracle import CONDITIONS, EXPRESSIONS, LATEST, METRICS, RELATIVE

NAN = float("nan")
NOW = datetime(2024, 4, 2, 12, tzinfo=UTC)
PARENT = pa.table({"key": [0, 1, 1, 2, None], "label": ["a", "NA", "b", "a", "a"]})
_DAYS = [date(2024, 3, 30), date(2024, 3, 31), date(2024, 4, 2)]
_TIMES = [datetime(2024, 3, 30, 23, 30), datetime(2024, 3, 31), datetime(2024, 4, 1, 12, 0, 0, 250_000)]
_INSTANTS = [
    datetime(2024, 3, 30, 23, 30, tzinfo=UTC),
    datetime(2024, 3, 31, 5, tzinfo=timezone(timedelta(hours=5, minutes=30))),
    datetime(2024, 3, 31, 3, tzinfo=timezone(timedelta(hours=2))),
    datetime(2024, 4, 1, 7, tzinfo=timezone(timedelta(hours=-5))),
]
_TEXTS = ["a", "A", "b", "NA", "null", "007", "é😀", "a,b", 'say "x"', "a\nb", "a\\b", "it's", "", "  ", "\u00a0\t"]

# name: (declared type, literals for rules, the ways that it arrives: an Arrow type and its values)
COLUMNS = {
    "qty": ("integer", [-1, 0, 2], [(pa.int32(), [-1, 0, 1, 2, 3]), (pa.float64(), [0.0, 1.0, 2.0, 2.6, NAN])]),
    "Ratio": ("float", [0, 0.1, 2.5], [(pa.float64(), [-0.0, 0.0, 0.1, 2.5, -1e-7, NAN]), (pa.int64(), [0, 1, 3])]),
    "unit price": (
        "decimal(6,2)",
        ["0", "0.10", "2.505"],
        [
            (pa.decimal128(9, 3), [Decimal(text) for text in ("0.100", "-2.500", "2.505", "2.510", "10000.000")]),
            (pa.float64(), [0.1, 2.51, 2.505, -2.5, NAN]),
        ],
    ),
    "order": ("string", ["a", "NA", "007", "it's", "a\\b"], [(pa.string(), _TEXTS)]),
    "Paid": ("boolean", ["true", "no"], [(pa.bool_(), [True, False])]),
    "day": ("date", _DAYS, [(pa.date32(), [*_DAYS, date(9999, 12, 31)]), (pa.timestamp("us"), _TIMES)]),
    "at": ("timestamp", _TIMES, [(pa.timestamp("us"), _TIMES)]),
    "seenAt": ("timestamptz", [_TIMES[1], *_INSTANTS], [(pa.timestamp("us", "UTC"), _INSTANTS)]),
}
PATTERNS = ["a|b", r"\w+", r"\d{3}", ".*", "[^a]+", r"a\\b", "..", r"\S+ \S+"]


@dataclass(frozen=True)
class Case:
    """`rows` have the names of `schema`, which may differ in letter case from those of `contract`.

    The contract's table is called `data`, and its `references` lead to PARENT, called `parent`. Audit it at NOW.
    """

    contract: dict
    schema: pa.Schema
    rows: list[dict]

    def arrow(self):
        return pa.Table.from_pylist(self.rows, self.schema)

    def write_csv(self, path, delimiter=","):
        with open(path, "w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, self.schema.names, delimiter=delimiter)
            writer.writeheader()
            writer.writerows(self.rows)
        return path

    def write_json_lines(self, path):
        path.write_text("".join(json.dumps(row, default=str) + "\n" for row in self.rows), encoding="utf-8")
        return path


def _some(choices, most):
    sizes = st.sampled_from(range(most, 0, -1))
    return st.builds(lambda shuffled, size: shuffled[:size], st.permutations(list(choices)), sizes)


@st.composite
def _options(draw, conditions, *, counts=True, quarantines=True):
    options = {"on_failure": draw(st.sampled_from(["block", "warn", *["quarantine"] * quarantines]))}
    if draw(st.integers(0, 2)) == 2:
        options["where"] = draw(st.sampled_from(conditions))
    if counts and options["on_failure"] != "quarantine" and draw(st.booleans()):
        options["tolerance"] = draw(st.sampled_from([0, 1, 2, "25%", "50%"]))
    return options


@st.composite
def _column(draw, name, conditions):
    kind, literals, _ = COLUMNS[name]
    literal = st.sampled_from(literals)
    rules = {"required": st.just(True), "unique": st.just(True), "allowed": st.lists(literal, min_size=1, max_size=3)}
    rules["forbidden"] = rules["allowed"]
    if kind in ("date", "timestamp", "timestamptz"):
        literal = st.sampled_from([*literals, *RELATIVE])
    if kind == "string":
        rules[draw(st.sampled_from(["min_length", "max_length"]))] = st.integers(1, 3)
        rules |= {"pattern": st.sampled_from(PATTERNS), "references": st.just("parent.label")}
    elif kind != "boolean":
        rules |= dict.fromkeys([draw(st.sampled_from(["min", "max"])), "above", "below"], literal)
    if kind == "integer":
        rules["references"] = st.sampled_from(["parent.key", "data.id"])
    column = {"type": {"value": kind, "on_failure": draw(st.sampled_from(["block", "quarantine"]))}}
    for key in draw(_some(rules, 3)):
        value = draw(rules[key])
        column[key] = {"value": value, **draw(_options(conditions, quarantines=value != "data.id"))}
    return column


@st.composite
def _check(draw, names, conditions):
    parts = [*names, *(text for text, (name, _) in EXPRESSIONS.items() if name in ("id", *names))]
    counting = [{"expect": draw(st.sampled_from(conditions))}, {"unique": draw(_some(parts, 3))}]
    if {"qty", "order"} <= set(names):
        counting.append({"references": {"columns": ["qty", "order"], "table": "parent", "to": ["key", "label"]}})
    metrics = [text for text, (name, _) in METRICS.items() if name in ("id", *map(str.lower, names))]
    measuring = [
        {"rows": {"min": draw(st.integers(0, 3)), "max": 6}},
        {"metric": draw(st.sampled_from(metrics)), draw(st.sampled_from(["min", "below"])): draw(st.integers(0, 3))},
        *({"fresh": {"column": name, "within": "1d"}} for name in names if name in ("day", "at", "seenAt")),
    ]
    check = draw(st.sampled_from(counting + measuring))
    check = check | draw(_options(conditions, counts=check in counting, quarantines=check in counting))
    if "unique" in check and check["on_failure"] == "quarantine" and draw(st.booleans()):
        check["keep"] = "first"
    return check


@st.composite
def _table_wide_check(draw, names, conditions):
    """A rule about groups, neighbouring rows or another table."""

    def one(choices):
        return draw(st.sampled_from(list(choices)))

    known, by = ["id", *map(str.lower, names)], draw(_some(names, 2))
    numbers = ["id", *(name for name in names if name in ("qty", "Ratio", "unit price"))]
    moments = [name for name in names if name in ("day", "at", "seenAt")]
    metric = one(text for text, (name, _) in METRICS.items() if name in known)
    pairs = [(name, theirs) for name, theirs in (("qty", "key"), ("order", "label")) if name in names]
    equals = {"table": "parent", "metric": "sum(key)", "within": one([0, 1, "50%"])}
    some_by = one([{}, {"by": by}])
    checks = [
        {"rows": {"min": 2, "max": 3}, "by": by},
        {"metric": metric, one(["min", "max", "above", "below"]): one([0, 0.1, 1, 2]), "by": by},
        {"metric": metric, "equals": equals},
        *({"metric": metric, "equals": equals | {"by": [theirs]}, "by": [name]} for name, theirs in pairs),
        {"no_gaps": {"column": one(numbers), "step": one([1, 2])}, **some_by},
        {
            "increasing": {
                "column": one(numbers + moments),
                "along": one(numbers + moments),
                "strict": one([True, False]),
            },
            **some_by,
        },
        {"no_overlap": {"from": one(numbers[:2]), "to": numbers[:2][-1]}, **some_by},
    ]
    for name in moments[:1]:
        latest = next(text for text, column in LATEST.items() if column == name.lower())
        checks += [
            {"fresh": {"column": name, "within": "1d"}, "by": by},
            {"metric": latest, one(["min", "below"]): one([*RELATIVE, *COLUMNS[name][1]]), **some_by},
            {"no_gaps": {"column": name, "step": one(["1d", "2d", *["1h"] * (name != "day")])}, **some_by},
        ]
    check = one(checks)
    return check | draw(_options(conditions, counts="by" in check or "metric" not in check, quarantines=False))


@st.composite
def cases(draw, columns=tuple(COLUMNS), table_wide=1):
    """A `Case` over some of `columns`. Each row also has an `id`, its position, so that none is blank.

    It has `table_wide` checks about groups, neighbouring rows or another table.
    """
    names = draw(_some(columns, 4))
    known = {"id", *map(str.lower, names)}
    conditions = [text for text, (needs, _) in CONDITIONS.items() if known.issuperset(needs)]
    checks = draw(st.lists(_check(names, conditions), max_size=3))
    checks += [draw(_table_wide_check(names, conditions)) for _ in range(table_wide)]
    contract = {
        "timezone": draw(st.sampled_from(["UTC", "Europe/Amsterdam", "America/Los_Angeles"])),
        "max_quarantined": draw(st.sampled_from([1, "50%", "100%"])),
        "columns": {"id": {"type": {"value": "integer", "on_failure": "block"}}}
        | {name: draw(_column(name, conditions)) for name in names},
        "checks": [{"name": f"check_{index}", **check} for index, check in enumerate(checks)],
    }
    ways = {draw(st.sampled_from([name, name.upper()])): draw(st.sampled_from(COLUMNS[name][2])) for name in names}
    row = st.fixed_dictionaries({name: st.sampled_from([*pool, None]) for name, (_, pool) in ways.items()})
    rows = [{"id": index, **draw(row)} for index in range(draw(st.sampled_from([8, 12, 5, 2, 1, 0])))]
    return Case(contract, pa.schema({"id": pa.int64()} | {name: kind for name, (kind, _) in ways.items()}), rows)
