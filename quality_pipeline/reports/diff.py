"""A diff for people: its summary, its tables of columns and samples, and those as terminal text."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from click import style

from quality_pipeline.diff.model import Diff
from quality_pipeline.reports.terminal import cell, grid, printable

# Of a wide table, only so many columns are listed or sampled. The JSON has them all.
SHOWN_COLUMNS = 12


class Grid(NamedTuple):
    """A titled table of plain text."""

    title: str
    header: list[str]
    rows: list[list[str]]


def summary(diff: Diff) -> str:
    """Such as `1 added, 2 changed; 1 column retyped`."""
    counts = {"added": diff.added, "removed": diff.removed, "changed": diff.changed}
    parts = [", ".join(f"{count:,} {word}" for word, count in counts.items() if count)]
    for word in ("added", "removed", "retyped"):
        if count := sum(change.change == word for change in diff.changed_columns):
            parts.append(f"{count:,} column{'s' * (count > 1)} {word}")
    return "; ".join(filter(None, parts)) or "no difference"


def matching(diff: Diff) -> str:
    how = f"by {', '.join(diff.key)}" if diff.key else "as whole rows"
    return f"Rows: {diff.old_rows:,} before, {diff.new_rows:,} after" + (f", matched {how}." if diff.old_rows else ".")


def grids(diff: Diff) -> Iterator[Grid]:
    if changes := diff.changed_columns:
        rows = [[cell(c.column), c.change, cell(c.old or "-"), cell(c.new or "-")] for c in changes]
        yield _cut(Grid("Columns", ["column", "change", "old type", "new type"], rows))
    if diff.columns:
        counts = sorted(diff.columns.items(), key=lambda item: -item[1])
        yield _cut(Grid("Changed values", ["column", "rows"], [[cell(name), f"{count:,}"] for name, count in counts]))
    if changed := diff.samples.changed:
        rows = [
            [*map(cell, row.key.values()), cell(name), cell(row.old[name]), cell(row.new[name])]
            for row in changed
            for name in list(row.new)[:SHOWN_COLUMNS]
        ]
        header = [*map(cell, changed[0].key), "column", "old", "new"]
        yield Grid(_sampled("Changed", len(changed), diff.changed), header, rows)
    for word, sample, count in (
        ("Added", diff.samples.added, diff.added),
        ("Removed", diff.samples.removed, diff.removed),
    ):
        if sample:
            names = sorted(sample[0], key=lambda name: name not in diff.key)[:SHOWN_COLUMNS]
            rows = [[cell(row.get(name)) for name in names] for row in sample]
            yield Grid(_sampled(word, len(sample), count), [*map(cell, names)], rows)


def diff_lines(label: str, diff: Diff) -> Iterator[str]:
    yield f"{style(printable(label), bold=True)}: {summary(diff)}"
    yield f"  {printable(matching(diff))}"
    for title, header, rows in grids(diff):
        yield f"  {title}"
        yield from (f"      {line}" for line in grid([header, *rows]))


def _cut(whole: Grid) -> Grid:
    if len(whole.rows) <= SHOWN_COLUMNS:
        return whole
    return Grid(f"{whole.title} ({SHOWN_COLUMNS} of {len(whole.rows):,})", whole.header, whole.rows[:SHOWN_COLUMNS])


def _sampled(word: str, shown: int, count: int) -> str:
    return f"{word} rows" + (f" ({shown} of {count:,})" if shown < count else "")
