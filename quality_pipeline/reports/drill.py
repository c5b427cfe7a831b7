"""A drill's trials, for a person and as JSON."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import groupby

from click import style

from quality_pipeline.reports.terminal import grid, printable, span_label


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One injected fault. For a miss, `fix` is a contract line that was seen to catch it, if there is one."""

    table: str
    partition: str | None
    fault: str
    column: str | None
    caught_by: list[str]
    fix: str | None


def caught(trials: Sequence[Trial]) -> int:
    return sum(bool(trial.caught_by) for trial in trials)


def score(trials: Sequence[Trial]) -> str:
    """Rounded down, so that 100% means all."""
    return f"{caught(trials):,} of {len(trials):,} faults caught ({caught(trials) * 100 // len(trials)}%)"


def drill_json(trials: Sequence[Trial]) -> str:
    return json.dumps({"caught": caught(trials), "total": len(trials), "faults": [*map(asdict, trials)]}, indent=2)


def drill_text(trials: Sequence[Trial], *, only_misses: bool = False) -> str:
    lines = []
    for (table, partition), group in groupby(trials, lambda trial: (trial.table, trial.partition)):
        own = list(group)
        lines.append(f"{style(span_label(table, [partition]), bold=True)}: {score(own)}")
        rows = [_cells(trial) for trial in own if not (only_misses and trial.caught_by)]
        lines += [*(f"  {line}" for line in grid(rows)), ""]
    return "\n".join([*lines, f"{score(trials)}."])


def _cells(trial: Trial) -> list[str]:
    if trial.caught_by:
        verdict = [style("caught", fg="green"), ", ".join(trial.caught_by)]
    else:
        verdict = [style("missed", fg="red"), f"add  {trial.fix}" if trial.fix else "no one line would catch it"]
    return [printable(trial.column or ""), trial.fault, verdict[0], printable(verdict[1])]
