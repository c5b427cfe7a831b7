"""Likely references between tables: by the names of their columns, by a person's role, or by their values."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from quality_pipeline.contracts.types import INTEGER, STRING
from quality_pipeline.discovery.catalog import ForeignKey
from quality_pipeline.discovery.names import is_identifier, squeezed, things, words
from quality_pipeline.discovery.profile import Profile
from quality_pipeline.discovery.values import Values, matches
from quality_pipeline.engines.dialect import DUCKDB

# Columns that name a member of staff by what they do, and what a table of such people is called.
_ROLES = re.compile(
    r"((.* )?(rep|manager|supervisor|salesperson|agent|assignee|approver) id|reports to|assigned to|\w+ed by)( id)?"
)
_STAFF = {"employee", "staff", "user"}
# By values alone, a column needs so many distinct ones, and this share of them among the parent's keys.
MIN_DISTINCT, MIN_MATCHED = 3, 0.9
# Whole numbers match by chance, unless the keys take up under this share of their range.
MAX_DENSITY = 0.05
_CODE = r"\S{2,40}"


def by_name(child: Profile, parent: Profile, key: str) -> Iterator[ForeignKey]:
    """`customer_id`, `billing_customer_id` and `customer` may all point at `id` or `customer_id` of `customers`."""
    name = parent.input.name
    own = {squeezed(key)} - {"id", "key", "code", "name", "no", "number", "column1"}
    endings = own | {thing + end for thing in things(name) for end in (squeezed(key), "id")}
    endings |= {"parentid"} if child is parent else set()
    for column in child.columns:
        if child is parent and column == key:
            continue
        text = squeezed(column)
        named = text.endswith(tuple(endings)) if is_identifier(column) else text in endings | things(name)
        if named or (_STAFF & things(name) and _ROLES.fullmatch(" ".join(words(column)))):
            yield ForeignKey((column,), name, (key,))


def by_values(profiles: Mapping[str, Profile], parent: Profile, key: str) -> Iterator[tuple[str, ForeignKey]]:
    """The columns of any table whose values are the parent's keys, as a flight's `dest` is an airport's `faa`."""
    known = parent.values[key]
    if not _is_distinctive(known):
        return
    columns = [
        (name, values)
        for name, child in profiles.items()
        for column, values in child.values.items()
        if values is not known and values.type == known.type
        if MIN_DISTINCT <= child.columns[column].distinct <= parent.rows / MIN_MATCHED
    ]
    # One query rules most columns out, by their commonest values.
    common = {text for _, values in columns for text, _ in values.most_common[:MIN_DISTINCT]}
    listed = f"CAST(v AS VARCHAR) IN ({', '.join(map(DUCKDB.text, common)) or 'NULL'})"
    found = set(known.only(listed).measure("list(CAST(v AS VARCHAR))")[0] or ())
    for name, values in columns:
        if any(text in found for text, _ in values.most_common[:MIN_DISTINCT]):
            distinct, matched = values.measure("count(*)", f"count_if(v IN (SELECT v FROM {known.relation.sql}))")
            if matched >= distinct * MIN_MATCHED:
                yield name, ForeignKey((values.name,), parent.input.name, (key,))


def is_code(values: Values) -> bool:
    """Whether all values are short texts without a space, and not all are numbers."""
    return values.type == STRING and not values.has(f"NOT {matches(_CODE)}") and values.has(matches(r".*\pL.*"))


def _is_distinctive(keys: Values) -> bool:
    if keys.type != INTEGER:
        return is_code(keys)
    count, span = keys.measure("count(*)", "CAST(max(v) AS DOUBLE) - min(v)")
    return bool(count and count < span * MAX_DENSITY)
