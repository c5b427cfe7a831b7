"""The diff of two relations agrees with a row-by-row model, on every engine."""

import random
from collections import Counter, defaultdict

import pytest

from quality_pipeline.diff.compare import BUCKETED_ROWS, compare
from quality_pipeline.diff.model import ChangedRow
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.stores.urls import open_store
from quality_pipeline_tests.stores.fixtures import KINDS, fresh_url

# Each type's values as DuckDB's text for them, with what each means. Equal meanings are equal values, in any type.
NUMBERS = {
    "BIGINT": {"0": 0, "7": 7, "-1": -1, "9007199254740993": 2**53 + 1},
    "DECIMAL(12,2)": {"0": 0, "7": 7, "0.5": 0.5, "-0.01": -0.01},
    "DECIMAL(38,3)": {"0": 0, "7": 7, "0.5": 0.5, "0.501": 0.501, "-0.001": -0.001},
    "DOUBLE": {"0": 0, "-0.0": 0, "7": 7, "0.5": 0.5, "NaN": "nan", "inf": "inf", "9007199254740992": 2**53},
}
FAMILIES = [
    NUMBERS,
    NUMBERS | {"VARCHAR": {"7": 7, "0.5": 0.5, "007": "007", "": "", "a": "a", "A": "A", "a ": "a "}},
    {"DATE": {"2024-01-01": 1, "2024-01-02": 2}, "TIMESTAMP": {"2024-01-01": 1, "2024-01-01 00:00:00.000001": 3}},
    {"TIMESTAMPTZ": {"2024-01-01 00:00:00Z": 1, "2024-01-01 01:00:00+01": 1, "2024-01-02 00:00:00Z": 2}},
    {"BOOLEAN": {"true": 1, "false": 0}, "VARCHAR": {"true": 1, "no": 2}},
    {"VARCHAR[]": {"[]": 0, "[NULL]": 1, "['null']": 2, "['a, b']": 3, "[a, b]": 4}},
    {"BLOB": {"": 0, r"\xFF": 1, r"\xFE": 2}},
]
NAMES = ["n", "Paired", 'a "b', "c0", "t", "b", "s"]


@pytest.fixture(params=[KINDS[0], *KINDS[-2:]])
def engine(request, tmp_path):
    with open_store(fresh_url(request.param, request, tmp_path)).session() as session:
        yield session.engine


def relation(engine, types, rows, filler=0):
    """`filler` adds so many rows that are equal on both sides, each with a `batch` of its own."""
    with DuckDB() as local:
        name, literal = local.dialect.name, local.dialect.literal
        values = [f"({', '.join(map(literal, ('0', *row)))})" for row in [[None] * len(types), *rows]]
        typed = ", ".join(f"CAST(v{at} AS {kind}) AS {name(NAMES[at])}" for at, kind in enumerate(types))
        listed = f"(VALUES {', '.join(values)}) AS v(batch, {', '.join(f'v{at}' for at in range(len(types)))})"
        own = f"SELECT CAST(batch AS BIGINT) AS batch, {typed} FROM {listed} OFFSET 1"
        query = f"(({own}) UNION ALL BY NAME SELECT range + 1 AS batch FROM range({filler}))"
        return engine.bring(local, local.relation(query))


def drawn(rng):
    """Two sides, each as its types, its rows' texts and their meanings. Most new rows stem from an old one."""
    families = rng.sample(FAMILIES, len(FAMILIES))
    old_types = [rng.choice(list(family)) for family in families]
    new_types = [rng.choice(list(family)) for family in families]
    old_values, new_values = (
        [[(None, None), *family[kind].items()] for family, kind in zip(families, types, strict=True)]
        for types in (old_types, new_types)
    )

    def carried(cell, values):
        same = [value for value in values if value[1] == cell[1]]
        return rng.choice(same if same and rng.random() < 0.8 else values)

    old = [[rng.choice(values) for values in old_values] for _ in range(rng.randint(1, 14))]
    old += rng.sample(old, len(old) // 4)
    new = [list(map(carried, row, new_values)) for row in old for _ in range(rng.choice([0, 1, 1, 1, 1, 2]))]
    return [
        (types, [[text for text, _ in row] for row in rows], [tuple(meaning for _, meaning in row) for row in rows])
        for types, rows in ((old_types, old), (new_types, new))
    ]


def model(old, new, width):
    """Added, removed and changed rows, and the changes in each column. The first `width` columns are the key."""
    by_key = defaultdict(lambda: ([], []))
    for side, rows in enumerate((Counter(old) - Counter(new), Counter(new) - Counter(old))):
        for row in rows.elements():
            by_key[row[:width] if width else row][side].append(row)
    added, removed, changed, columns = 0, 0, 0, Counter()
    for before, after in by_key.values():
        if len(before) == len(after) == 1:
            changed += 1
            columns.update(name for name, one, other in zip(NAMES, before[0], after[0], strict=True) if one != other)
        else:
            added, removed = added + len(after), removed + len(before)
    return added, removed, changed, dict(columns)


def test_it_agrees_with_a_row_by_row_model(engine):
    totals = Counter()
    for seed in range(20 if engine is engine.local else 8):
        rng = random.Random(seed)
        (old_types, old, old_meant), (new_types, new, new_meant) = drawn(rng)
        width, filler = rng.choice([0, 1, 2, 3, 3]), BUCKETED_ROWS if seed % 4 == 0 else 0
        sides = relation(engine, old_types, old, filler), relation(engine, new_types, new, filler)
        diff = compare(engine, *sides, ["batch", *NAMES[:width]] if width else [])
        assert (diff.added, diff.removed, diff.changed, diff.columns) == model(old_meant, new_meant, width), seed
        retyped = [name for name, one, other in zip(NAMES, old_types, new_types, strict=True) if one != other]
        assert [change.column for change in diff.changed_columns] == retyped
        assert len(diff.samples.changed) == min(diff.changed, 5)
        assert all(row.old and row.old.keys() <= diff.columns.keys() for row in diff.samples.changed)
        totals.update(added=diff.added, removed=diff.removed, changed=diff.changed, retyped=len(retyped))
    assert min(totals.values()) > 10


def test_samples_and_changed_columns():
    with DuckDB() as engine:
        old = engine.relation("(FROM (VALUES (1, '007', 1, 0), (2, '8', 1, 0), (3, '9', 1, 0)) v(ID, zip, n, gone))")
        new = engine.relation("(FROM (VALUES (1, 7, 1, 0), (2, 8, 1, 0), (4, 9, NULL, 0)) v(id, zip, n, fresh))")
        diff = compare(engine, old, new, ["Id"])
        whole = compare(engine, old, new, ["fresh"])
    assert (diff.key, diff.added, diff.removed, diff.changed, diff.columns) == (["id"], 1, 1, 1, {"zip": 1})
    assert diff.samples.changed == [ChangedRow({"id": 1}, {"zip": "007"}, {"zip": 7})]
    assert (diff.samples.added, diff.samples.removed) == (
        [{"id": 4, "zip": 9, "n": None}],
        [{"id": 3, "zip": 9, "n": 1}],
    )
    changes = [(change.column, change.change) for change in diff.changed_columns]
    assert changes == [("zip", "retyped"), ("fresh", "added"), ("gone", "removed")]
    assert (whole.key, whole.added, whole.removed, whole.changed) == ([], 2, 2, 0)
