"""A drill's trials, for a person and as JSON."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Literal

from click import style

from quality_pipeline.reports.terminal import grid, printable, span_label

_COLOURS = {"stopped": "green", "warned": "yellow", "missed": "red"}


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One injected fault, and the checks that it was `caught_by`.

    It is `stopped` if the table was rejected or the rows quarantined, and `warned` if readers would get it all the
    same. For a miss, `fix` is a contract line that was seen to catch it, if there is one.
    """

    table: str
    partition: str | None
    fault: str
    column: str | None
    outcome: Literal["stopped", "warned", "missed"]
    caught_by: list[str]
    fix: str | None


def counted(trials: Sequence[Trial], outcome: str) -> int:
    return sum(trial.outcome == outcome for trial in trials)


def score(trials: Sequence[Trial]) -> str:
    """Rounded down, so that 100% means all."""
    stopped, warned, missed = (counted(trials, outcome) for outcome in _COLOURS)
    share = f"{stopped:,} of {len(trials):,} faults stopped ({stopped * 100 // len(trials)}%)"
    return f"{share}, {warned:,} only warned of, {missed:,} missed"


def drill_json(trials: Sequence[Trial]) -> str:
    counts = {outcome: counted(trials, outcome) for outcome in _COLOURS}
    totals = {"caught": counts["stopped"] + counts["warned"], **counts, "total": len(trials)}
    return json.dumps(totals | {"faults": [*map(asdict, trials)]}, indent=2)


def drill_text(trials: Sequence[Trial], *, only_misses: bool = False) -> str:
    lines = []
    for (table, partition), group in groupby(trials, lambda trial: (trial.table, trial.partition)):
        own = list(group)
        lines.append(f"{style(span_label(table, [partition]), bold=True)}: {score(own)}")
        rows = [_cells(trial) for trial in own if not (only_misses and trial.outcome == "stopped")]
        lines += [*(f"  {line}" for line in grid(rows)), ""]
    return "\n".join([*lines, f"{score(trials)}."])


def _cells(trial: Trial) -> list[str]:
    advice = ", ".join(trial.caught_by) or (f"add  {trial.fix}" if trial.fix else "no one line would catch it")
    verdict = style(trial.outcome, fg=_COLOURS[trial.outcome])
    return [printable(trial.column or ""), trial.fault, verdict, printable(advice)]
