"""Results for a person at a terminal: a line for each table, then the evidence of every failure."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, TypeVar

from click import style, unstyle

from quality_pipeline.results import CheckResult, TableResult

COLOURS = {
    **dict.fromkeys(("published", "passed", "checked", "healthy"), "green"),
    **dict.fromkeys(("warned", "blocked", "waiting", "overdue", "behind", "rolled back", "waived"), "yellow"),
    **dict.fromkeys(("rejected", "crashed", "failed", "error", "failing", "held back"), "red"),
}
# More partitions than this with one outcome share a line.
LISTED_PARTITIONS = 3
CELL_WIDTH = 40

T = TypeVar("T")


def to_text(results: Sequence[TableResult]) -> str:
    """The results as text, with colour codes, which `click.echo` drops outside a terminal."""
    details = [line for result in results if not result.ok for line in evidence(result)]
    warned = [result for result in results if result.ok and any(check.status == "warned" for check in result.checks)]
    for _, same in groupby(sorted(warned, key=lambda result: result.table), lambda result: result.table):
        first, *more = same
        details += evidence(first)
        details += [f"  {len(more)} more partitions of {first.table} have warnings."] if more else []
    return "\n".join([*_overview(results), *details, "", _totals(results)])


def grid(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> list[str]:
    """Cells in aligned columns. `right` lists the columns that hold numbers."""
    widths = [max(len(unstyle(row[index])) for row in rows) for index in range(len(rows[0]))] if rows else []

    def padded(index: int, cell: str) -> str:
        gap = " " * (widths[index] - len(unstyle(cell)))
        return gap + cell if index in right else cell + gap

    return ["  ".join(padded(index, cell) for index, cell in enumerate(row)).rstrip() for row in rows]


def coloured(word: str) -> str:
    return style(word, fg=COLOURS[word]) if word in COLOURS else word


def printable(text: str) -> str:
    """The text with its control characters escaped, so that data cannot move the cursor or forge a line."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def span_label(table: str, partitions: Sequence[str | None]) -> str:
    if len(partitions) > 1:
        return f"{table}[{len(partitions)} from {partitions[0]} to {partitions[-1]}]"
    return f"{table}[{partitions[0]}]" if partitions[0] else table


def by_line(items: Sequence[T], key: Callable[[T], tuple[str, Hashable]]) -> Iterator[list[T]]:
    """The partitions that share each line. `key` gives an item's table, and what they must have in common."""
    tables: dict[str, dict[Hashable, list[T]]] = {}
    for item in items:
        table, common = key(item)
        tables.setdefault(table, {}).setdefault(common, []).append(item)
    for group in (group for groups in tables.values() for group in groups.values()):
        yield from [group] if len(group) > LISTED_PARTITIONS else ([item] for item in group)


def _overview(results: Sequence[TableResult]) -> list[str]:
    total = sum(result.seconds for result in results)
    lines = by_line(results, lambda result: (result.table, _verdict(result)))
    return grid([_line(group, total) for group in lines], right=(2, 3, 4))


def _verdict(result: TableResult) -> str:
    if result.outcome != "checked":
        return result.outcome
    statuses = {check.status for check in result.checks}
    return next((status for status in ("failed", "error", "warned") if status in statuses), "passed")


def _line(results: Sequence[TableResult], total: float) -> list[str]:
    counts = [result.rows for result in results if result.rows is not None]
    seconds, quarantined = sum(result.seconds for result in results), sum(result.quarantined for result in results)
    notes = [f"{quarantined:,} quarantined"] if quarantined else []
    notes += [results[0].reason] if len({result.reason for result in results}) == 1 and results[0].reason else []
    # A rollback that has just been made is its own reason.
    standing = (r for r in results if r.override and (r.override.kind, r.outcome) != ("rolled_back", "published"))
    notes += dict.fromkeys(str(r.override) for r in standing if str(r.override) not in r.reason)
    return [
        printable(span_label(results[0].table, [result.partition for result in results])),
        coloured(_verdict(results[0])),
        f"{sum(counts):,} rows" if counts else "",
        f"{seconds:.2f} s",
        f"{seconds / total:.0%}" if total and seconds < total else "100%" if total else "",
        printable("; ".join(notes)),
    ]


def evidence(result: TableResult) -> Iterator[str]:
    if result.outcome == "blocked":
        return
    yield ""
    place = f" ({result.file})" if result.file else ""
    verdict = coloured("warned" if result.ok else _verdict(result))
    yield f"{style(printable(result.label), bold=True)}{printable(place)}: {verdict}"
    if result.outcome == "rejected":
        yield f"  It is {printable(str(result.condition))}."
    if result.error:
        yield _indented(result.error, 2)
    for check in sorted(result.checks, key=lambda check: not check.blocks):
        if check.status != "passed":
            yield from check_evidence(check, result.file)


def check_evidence(check: CheckResult, table_file: str | None = None) -> Iterator[str]:
    place = f" ({check.file})" if check.file and check.file != table_file else ""
    first, _, rest = check.message.partition("\n")
    yield f"  {coloured(check.status)} {printable(f'{check.name}{place}: {first}')}"
    if rest:
        yield _indented(rest, 4)
    if check.rule == "sql" and check.sql:
        yield _indented(check.sql, 4)
    yield from (f"      {line}" for line in _sample(check.sample))


def cell(value: Any) -> str:
    """A sample's value as one short line."""
    text = "(missing)" if value is None else '""' if value == "" else printable(str(value))
    return text if len(text) <= CELL_WIDTH else text[: CELL_WIDTH - 3] + "..."


def _sample(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    lines = [rows[0], *(row.values() for row in rows)] if rows else []
    return grid([[*map(cell, line)] for line in lines])


def _totals(results: Sequence[TableResult]) -> str:
    checks = Counter(check.status for result in results for check in result.checks)
    outcomes = Counter(result.outcome for result in results if result.outcome != "checked")
    tables = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.items())
    verdicts = ", ".join(f"{checks[s]:,} {s}" for s in ("passed", "warned", "failed", "error") if checks[s])
    return ". ".join(filter(None, (tables and f"Tables: {tables}", verdicts and f"Checks: {verdicts}"))) + "."


def _indented(text: str, spaces: int) -> str:
    return textwrap.indent("\n".join(printable(line.expandtabs(4)) for line in text.splitlines()), " " * spaces)
