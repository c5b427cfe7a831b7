"""The keys of tables and the references between them: declared or suggested by names, and tested on all rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from quality_pipeline.contracts.types import INTEGER, NUMBERS, STRING, TEMPORAL
from quality_pipeline.discovery.catalog import ForeignKey, declared_keys
from quality_pipeline.discovery.links import by_name, by_values, is_code
from quality_pipeline.discovery.names import is_identifier, is_key_of, words
from quality_pipeline.discovery.profile import Profile
from quality_pipeline.discovery.values import Values
from quality_pipeline.names import NameSet, same_name

# A likely reference with more orphans than this is taken for a coincidence of names.
MAX_ORPHANS = 0.25
# Among fewer rows, columns are unique by chance. Among this many, a code or a series of dates is so by design.
MIN_ROWS_FOR_KEY, MIN_ROWS_FOR_CERTAINTY = 20, 50
# A key that is not named as one is looked for among so many first columns.
LEADING = 3


@dataclass(frozen=True)
class Reference:
    """A foreign key and its count of orphans, if known. A `circular` one would make two tables wait on each other."""

    link: ForeignKey
    orphans: int | None
    circular: bool = False


@dataclass
class Keys:
    """A table's key and references. The key is `certain` if it is declared, named for its table, referred to,
    or a code or series without a copy among many rows.

    `as_text` are the columns that must stay text, to match a parent's text key.
    """

    key: tuple[str, ...] = ()
    certain: bool = False
    references: list[Reference] = field(default_factory=list)
    as_text: set[str] = field(default_factory=set)


def find_keys(profiles: Mapping[str, Profile]) -> dict[str, Keys]:
    declared = {name: declared_keys(table.input) for name, table in profiles.items()}
    keys = {name: _own_key(table, declared[name][0]) for name, table in profiles.items()}
    links = [(name, link, True) for name in profiles for link in _declared(name, declared[name][1], profiles, keys)]
    # Of two tables with the same key, the one that it is named for is the parent, or else the larger.
    order = sorted(profiles, key=lambda name: (not keys[name].certain, -profiles[name].rows))
    parents = [(profiles[name], keys[name].key[0]) for name in order if len(keys[name].key) == 1]
    for parent, key in parents:
        links += [(name, link, False) for name in profiles for link in by_name(profiles[name], parent, key)]
    links += [(name, link, False) for parent, key in parents for name, link in by_values(profiles, parent, key)]
    for name, link, is_declared in links:
        if not any(set(link.columns) & set(known.link.columns) for known in keys[name].references):
            _add_reference(name, link, profiles, keys, is_declared=is_declared)
    for name, own in keys.items():
        # Each row of a small table may happen to have another parent.
        table, many = profiles[name], profiles[name].rows >= MIN_ROWS_FOR_CERTAINTY
        if not own.certain and any(reference.link.columns == own.key for reference in own.references):
            own.key = ()
        own.key = own.key or _pair(table)
        if len(own.key) == 1 and many and (is_identifier(own.key[0]) or is_code(table.values[own.key[0]])):
            own.certain = True
        elif not own.certain and (series := _series(table)) and (not own.key or len(series) == 1):
            own.key, own.certain = series, many
        elif not own.key and (grid := _grid(table)):
            own.key, own.certain = grid, many
    return keys


def _own_key(table: Profile, primary: tuple[str, ...]) -> Keys:
    if primary and _is_unique(table, primary):
        return Keys(primary, certain=True)
    fit = [name for name, column in table.columns.items() if column.type in (INTEGER, STRING) and table.rows]
    unique = [name for name in fit if _is_unique(table, (name,))]
    if named := [name for name in unique if is_key_of(name, table.input.name)]:
        return Keys((named[0],), certain=True)
    first = [name for name in unique if name == next(iter(table.columns)) and not table.columns[name].sensitive]
    leading = [name for name in unique[:1] if is_identifier(name) and name in list(table.columns)[:2]]
    shown = (name for name in list(table.columns)[:LEADING] if name in unique and not table.columns[name].sensitive)
    codes = [name for name in shown if table.rows >= MIN_ROWS_FOR_KEY and is_code(table.values[name])]
    return Keys(tuple(leading or codes[:1] or first))


def _is_unique(table: Profile, columns: tuple[str, ...]) -> bool:
    if any(table.columns[name].missing for name in columns):
        return False
    if len(columns) == 1:
        return table.columns[columns[0]].distinct == table.rows
    rows = table.values[columns[0]].rows
    copies = f"SELECT 1 FROM {rows.relation.sql} AS t GROUP BY {rows.engine.names(columns)} HAVING count(*) > 1 LIMIT 1"
    return not rows.engine.fetch(copies)


def _pair(table: Profile) -> tuple[str, ...]:
    """The first two columns, if they are identifiers that only together tell rows apart."""
    pair = tuple(name for name in list(table.columns)[:2] if is_identifier(name))
    repeat = all(table.columns[name].distinct < table.rows for name in pair)
    return pair if len(pair) == 2 and repeat and table.rows >= MIN_ROWS_FOR_KEY and _is_unique(table, pair) else ()


def _series(table: Profile) -> tuple[str, ...]:
    """The key of a table with a row for each day, hour or year: that column, and any that says whose row it is."""
    if table.rows < MIN_ROWS_FOR_KEY:
        return ()
    kinds = {name: column.type.kind for name, column in table.columns.items() if column.type and not column.missing}
    owners = [n for n in list(kinds)[:LEADING] if kinds[n] == "string" or (kinds[n] == "integer" and is_identifier(n))]
    for name, kind in kinds.items():
        if (kind in TEMPORAL or (kind == "integer" and words(name) == ["year"])) and _is_regular(table.values[name]):
            distinct = table.columns[name].distinct
            # A series has most of its rows, whereas two events differ by chance.
            full = (
                owner for owner in owners if table.rows * 2 >= table.columns[owner].distinct * distinct >= table.rows
            )
            if key := next(
                (key for key in [(name,), *((owner, name) for owner in full)] if _is_unique(table, key)), ()
            ):
                return key
    return ()


def _grid(table: Profile) -> tuple[str, ...]:
    """The first categories, if the table has one row for most of their combinations."""
    key: list[str] = []
    cells = 1
    for name, column in table.columns.items() if table.rows >= MIN_ROWS_FOR_KEY else ():
        if column.type in (INTEGER, STRING) and not column.missing and 1 < column.distinct <= table.rows / 4:
            key, cells = [*key, name], cells * column.distinct
            if cells >= table.rows:
                return tuple(key) if cells <= table.rows * 2 and _is_unique(table, tuple(key)) else ()
    return ()


def _is_regular(values: Values) -> bool:
    """Whether the values fill at least half of their range, at their shortest step."""
    number = "CAST(v AS DOUBLE)" if values.type == INTEGER else "epoch(v)"
    steps = f"(SELECT {number} - lag({number}) OVER (ORDER BY v) AS step FROM {values.relation.sql} AS t)"
    return bool(values.rows.engine.fetch(f"SELECT 2 * min(step) >= avg(step) FROM {steps} AS t")[0][0])


def _declared(
    name: str, links: list[ForeignKey], profiles: Mapping[str, Profile], keys: Mapping[str, Keys]
) -> Iterator[ForeignKey]:
    for link in links:
        for parent, table in profiles.items():
            if table.input.place == profiles[name].input.place and same_name(table.input.table or "", link.table):
                to = tuple(filter(None, map(NameSet(table.columns).spelling, link.to)))
                if len(to := to if link.to else keys[parent].key) == len(link.columns):
                    yield ForeignKey(link.columns, parent, to)


def _add_reference(
    name: str, link: ForeignKey, profiles: Mapping[str, Profile], keys: Mapping[str, Keys], *, is_declared: bool
) -> None:
    child, parent, orphans = profiles[name], profiles[link.table], None
    if len(link.columns) == 1:
        (column,), (key,) = link.columns, link.to
        values, known = child.values[column], parent.values[key]
        if values.type != known.type and not {values.type.kind, known.type.kind} <= set(NUMBERS):
            if known.type != STRING or column not in values.rows.text:
                return
            values = Values.of(values.rows, column).without(child.read.get("missing", ()))
        present, orphans = values.count("TRUE", f"v NOT IN (SELECT v FROM {known.relation.sql})")
        if not is_declared and (not present or orphans > max(present * MAX_ORPHANS, present > 2)):
            return
        keys[name].as_text |= {column} if values.type != child.values[column].type else set()
    circular = link.table != name and _reaches(link.table, name, keys)
    if circular and not is_declared and link.columns == keys[name].key:
        return
    keys[name].references.append(Reference(link, orphans, circular))
    keys[link.table].certain |= link.to == keys[link.table].key


def _reaches(start: str, goal: str, keys: Mapping[str, Keys]) -> bool:
    seen, waiting = {start}, [start]
    while waiting:
        parents = {each.link.table for each in keys[waiting.pop()].references if not each.circular} - seen
        seen |= parents
        waiting += parents
    return goal in seen
