"""A plan as JSON, as terminal text, and as Markdown for a pull request."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from quality_pipeline.diff.model import Diff
from quality_pipeline.reports import terminal
from quality_pipeline.reports.diff import diff_lines, grids, matching, summary
from quality_pipeline.results import TableResult

if TYPE_CHECKING:
    from quality_pipeline.runner.preview import PlannedResult

# GitHub takes a comment of 65,536 characters.
MOST_CHARACTERS = 60_000
LISTED_TABLES, LISTED_NAMES, LONGEST_TEXT = 50, 10, 300
_WOULD = {
    "rejected": "would be rejected",
    "crashed": "would crash",
    "blocked": "would be blocked",
    "published": "would be published",
    "checked": "checked",
    "unchanged": "unchanged",
}


@dataclass(frozen=True)
class PlannedTable:
    """A table, or those of its partitions that would have one outcome."""

    label: str
    results: list[TableResult]
    diff: Diff | None
    downstream: Sequence[str]

    @property
    def outcome(self) -> str:
        return self.results[0].outcome

    @property
    def changes(self) -> bool:
        return bool(self.diff and not self.diff.is_empty)

    @property
    def verdict(self) -> str:
        return _WOULD[self.outcome]


def planned_tables(plan: Sequence[PlannedResult]) -> list[PlannedTable]:
    groups: dict[tuple[str, str], list[PlannedResult]] = {}
    for each in plan:
        groups.setdefault((each.result.table, each.result.outcome), []).append(each)
    return [
        PlannedTable(
            terminal.span_label(name, [each.result.partition for each in group]),
            [each.result for each in group],
            Diff.total(diffs) if (diffs := [each.diff for each in group if each.diff]) else None,
            group[0].downstream,
        )
        for (name, _), group in groups.items()
    ]


def headline(tables: Sequence[PlannedTable]) -> str:
    """Such as `1 would be rejected, 2 unchanged`."""
    counts = Counter(table.outcome for table in tables)
    return (
        ", ".join(f"{counts[outcome]:,} {words}" for outcome, words in _WOULD.items() if counts[outcome]) or "no table"
    )


def to_json(plan: Sequence[PlannedResult]) -> str:
    report = {"ok": all(each.result.ok for each in plan), "tables": [each.to_dict() for each in plan]}
    return json.dumps(report, ensure_ascii=False)


def to_text(plan: Sequence[PlannedResult]) -> str:
    lines: list[str] = []
    for table in planned_tables(plan):
        if table.diff and table.changes:
            lines += diff_lines(
                table.label + ("" if table.outcome == "published" else f" ({table.verdict})"), table.diff
            )
            lines += [f"  Downstream: {terminal.printable(', '.join(table.downstream))}"] if table.downstream else []
            lines.append("")
    results = terminal.to_text([each.result for each in plan])
    return "\n".join([*lines, results, "This is a plan: nothing was published."])


def to_html(plan: Sequence[PlannedResult]) -> str:
    from quality_pipeline.reports.html.page import plan_page

    tables = planned_tables(plan)
    return plan_page([each.result for each in plan], tables, headline(tables))


def to_markdown(plan: Sequence[PlannedResult]) -> str:
    """Failures come first, as what does not fit is left out."""
    tables = planned_tables(plan)
    notable = [table for table in tables if table.outcome != "unchanged"]
    notable.sort(key=lambda table: list(_WOULD).index(table.outcome))
    rows = [
        [_code(table.label), table.verdict, summary(table.diff) if table.diff else "", _names(table.downstream, 3)]
        for table in notable[:LISTED_TABLES]
    ]
    text, more = f"### Data plan: {headline(tables)}\n", "\nThere is more than fits here: see `plan --format html`.\n"
    overview = _table(["Table", "Outcome", "Difference", "Downstream"], rows) if rows else []
    for section in ["\n".join(["", *overview, ""]), *map(_section, notable)]:
        if len(text) + len(section) + len(more) > MOST_CHARACTERS:
            return text + more
        text += section
    return text


def _section(table: PlannedTable) -> str:
    findings = list(_findings(table))
    if not findings and not table.changes:
        return ""
    lines = ["", f"#### {_code(table.label)}: {table.verdict}", "", *findings[:LISTED_NAMES]]
    lines += [f"- and {len(findings) - LISTED_NAMES:,} more"] if findings[LISTED_NAMES:] else []
    lines += ["", f"Downstream: {_names(table.downstream, LISTED_NAMES)}"] if table.downstream else []
    if table.diff and table.changes:
        lines += ["", f"<details><summary>{summary(table.diff)}</summary>", "", _code(matching(table.diff))]
        for title, header, rows in grids(table.diff):
            lines += ["", f"**{title}**", "", *_table([*map(_code, header)], [[*map(_code, row)] for row in rows])]
        lines += ["", "</details>"]
    return re.sub("\n{3,}", "\n\n", "\n".join([*lines, ""]))


def _findings(table: PlannedTable) -> Iterator[str]:
    """A line for each check that does not pass, from its first partition, and for a crash or a block."""
    first = table.results[0]
    if table.outcome in ("crashed", "blocked"):
        error = (first.error or first.reason).strip().splitlines() or [""]
        yield f"- {_code(error[-1 if first.own_fault else 0], in_table=False)}"
    checks = [(check, result) for result in table.results for check in result.checks if check.status != "passed"]
    counts = Counter(check.name for check, _ in checks)
    for check, result in sorted(checks, key=lambda pair: not pair[0].blocks):
        if count := counts.pop(check.name, 0):
            place = f" in {result.partition}" + f" and {count - 1:,} more" * (count > 1) if result.partition else ""
            name, message = (_code(text, in_table=False) for text in (check.name, check.message.partition("\n")[0]))
            yield f"- **{check.status}** {name}{place}: {message}"


def _names(names: Sequence[str], most: int) -> str:
    return ", ".join(map(_code, names[:most])) + (f" and {len(names) - most:,} more" if names[most:] else "")


def _table(header: list[str], rows: list[list[str]]) -> list[str]:
    return [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]


def _code(text: str, *, in_table: bool = True) -> str:
    """Text as a code span, in which no markup, link or mention counts."""
    text = terminal.printable(text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + "...")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    text = f" {text} " if "`" in text or not text else text
    return fence + (text.replace("|", "\\|") if in_table else text) + fence
