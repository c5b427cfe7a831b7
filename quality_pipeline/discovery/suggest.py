"""A profile as a contract's YAML. Types and keys block; what only describes today's rows warns or is a comment."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from quality_pipeline.contracts.types import INTEGER, NUMBERS, STRING, TEMPORAL
from quality_pipeline.contracts.yaml_text import comment, inline
from quality_pipeline.discovery.keys import MIN_ROWS_FOR_KEY, Keys, Reference
from quality_pipeline.discovery.meanings import is_never_negative, natural_range
from quality_pipeline.discovery.names import is_identifier, words
from quality_pipeline.discovery.profile import ColumnProfile, Profile

# A list of values is offered up to this length, and warns if even the rarest has this many rows and this share.
MAX_LISTED, MIN_ROWS_EACH, MIN_SHARE_EACH = 12, 5, 0.02

_WARN = {"on_failure": "warn"}
_USUAL_VOLUME = {"name": "usual_volume", "steady": "count(*)"}
_INDENT = " " * 4


def suggest(table: Profile, keys: Keys, source: Any = None) -> str:
    text = comment(
        f"Suggested from {table.rows:,} rows. Types and keys block. A rule with `on_failure: warn` only describes\n"
        "those rows: remove that option to make it a promise, or delete the rule."
    )
    text += "".join(map(comment, table.input.notes))
    text += "".join(_line(key, value, "") for key, value in (("source", source), ("read", dict(table.read))) if value)
    text += "columns:\n" + "".join(
        f"  {_key(name)}:{'' if lines else ' {}'}\n{lines}"
        for name, column in table.columns.items()
        for lines in ["".join(_column(column, table, keys))]
    )
    return text + "checks:\n" + "".join(_checks(table, keys))


def _key(name: str) -> str:
    # YAML takes a longer key only after a question mark.
    return inline(name) if len(inline(name)) < 1000 else f"? {inline(name)}\n  "


def _line(key: str, value: Any, indent: str = _INDENT) -> str:
    return f"{indent}{key}: {inline(value)}\n"


def _idea(key: str, value: Any) -> str:
    return comment(f"{key}: {inline(value)}", _INDENT)


def _column(column: ColumnProfile, table: Profile, keys: Keys) -> Iterator[str]:
    kind = STRING if column.name in keys.as_text else column.type
    if column.note:
        yield comment(column.note, _INDENT)
    settings = {
        "type": kind and kind.spelling,
        "format": column.format,
        "unit": kind != STRING and column.unit,
        "optional": column.name in table.input.optional and "true",
        "sensitive": column.sensitive and "true",
        "pattern": column.pattern,
    }
    yield from (_line(key, value) for key, value in settings.items() if value)
    is_key = column.name in keys.key and keys.certain
    if is_key or (table.rows and not column.missing):
        yield _line("required", "true" if is_key else _WARN)
    if keys.key == (column.name,) and (is_key or is_identifier(column.name) or _tells_rows_apart(column, table)):
        yield _line("unique", "true" if is_key else _WARN)
    references = [each for each in keys.references if each.link.columns == (column.name,)]
    for reference in references:
        yield _reference(reference)
    if not references and not column.sensitive and not is_identifier(column.name) and not is_key:
        yield from _observed_rules(column, table)


def _tells_rows_apart(column: ColumnProfile, table: Profile) -> bool:
    """A first column of numbers may well be a measure, which has no copies by chance."""
    return table.rows >= MIN_ROWS_FOR_KEY and (column.type != INTEGER or words(column.name) == ["year"])


def _reference(reference: Reference) -> str:
    target = f"{reference.link.table}.{reference.link.to[0]}"
    if reference.circular:
        why = comment(f"{reference.link.table} refers to this table, and each cannot wait for the other.", _INDENT)
        return why + _idea("references", target)
    if reference.orphans:
        why = comment(f"Rows with no match when this was suggested: {reference.orphans:,}.", _INDENT)
        return why + _line("references", {"value": target, **_WARN})
    return _line("references", target)


def _observed_rules(column: ColumnProfile, table: Profile) -> Iterator[str]:
    """What today's values happen to keep to."""
    if not column.type or column.min is None or column.max is None:
        return
    if column.type.kind in NUMBERS:
        low, high = natural_range(column.name, float(column.min), float(column.max)) or (None, None)
        if low is None and float(column.min) >= 0 and is_never_negative(column.name):
            low = 0
        yield _idea("min", column.min) if low is None else _line("min", {"value": str(low), **_WARN})
        yield _idea("max", column.max) if high is None else _line("max", {"value": str(high), **_WARN})
    elif column.type.kind in TEMPORAL:
        yield _idea("min", column.min[:10])
    present = table.rows - column.missing
    if column.type == STRING and not column.note and column.distinct <= min(MAX_LISTED, present / 2):
        counts: Mapping[str, int] = dict(table.values[column.name].most_common)
        settled = len(counts) > 1 and min(counts.values()) >= max(MIN_ROWS_EACH, present * MIN_SHARE_EACH)
        if max(map(len, counts)) <= 60:
            yield _line("allowed", {"value": sorted(counts), **_WARN}) if settled else _idea("allowed", sorted(counts))


def _checks(table: Profile, keys: Keys) -> Iterator[str]:
    checks: list[dict[str, Any]] = [_USUAL_VOLUME if table.rows else {"rows": {"min": "0"}}]
    if len(keys.key) > 1:
        checks.append({"unique": list(keys.key), **({} if keys.certain else _WARN)})
    for reference in keys.references:
        link = reference.link
        if len(link.columns) > 1 and not reference.circular:
            checks.append(
                {"references": {"columns": list(link.columns), "table": link.table, "to": list(link.to)}, **_WARN}
            )
    yield from (f"  - {inline(check)}\n" for check in checks)
