"""Which SQL is known to give the same result whenever it is run on the same rows."""

from __future__ import annotations

import tomllib
from pathlib import Path

from sqlglot import exp

from quality_pipeline.names import NameSet

_LISTS = tomllib.loads(Path(__file__).with_name("deterministic.toml").read_text("utf-8"))
SCALAR_FUNCTIONS = NameSet(_LISTS["scalar"].split())
_TABLE_FUNCTIONS = NameSet(_LISTS["table"].split())
DETERMINISTIC_FUNCTIONS = NameSet(" ".join(_LISTS.values()).split())

_CLOCK = (exp.CurrentDate, exp.CurrentTime, exp.CurrentTimestamp, exp.Localtime, exp.Localtimestamp)
_CLOCK_LITERALS = NameSet(("now", "today", "tomorrow", "yesterday"))
# Functions that need no parentheses, and that sqlglot takes for columns.
_BARE_FUNCTIONS = NameSet(("current_role", "current_schema", "sysdate"))


def volatile_reason(tree: exp.Expr) -> str | None:
    """Why the SQL may give another result on the same rows, or None if it cannot."""
    return next(filter(None, map(_reason, tree.walk())), None)


def _reason(node: exp.Expr) -> str | None:
    if isinstance(node, _CLOCK) or (_is_parsed_text(node) and node.name in _CLOCK_LITERALS):
        return "it reads the clock"
    if isinstance(node, exp.Rand | exp.Uuid | exp.TableSample):
        return "it draws random values"
    if isinstance(node, exp.Func):
        name = node.name if isinstance(node, exp.Anonymous) else node.sql_name().lower()
        known = name in (_TABLE_FUNCTIONS if isinstance(node.parent, exp.Table) else DETERMINISTIC_FUNCTIONS)
    else:
        name = node.name if isinstance(node, exp.Column | exp.Parameter | exp.SessionParameter) else ""
        known = not name or (isinstance(node, exp.Column) and name not in _BARE_FUNCTIONS)
    return None if known else f"it calls {name}, which is not known to be pure"


def _is_parsed_text(node: exp.Expr) -> bool:
    """As in `'now'::timestamp` or `date('now')`."""
    readers = (exp.Cast, exp.Date, exp.Datetime, exp.Time, exp.Timestamp, exp.TsOrDsToTimestamp, exp.Anonymous)
    return isinstance(node, exp.Literal) and isinstance(node.parent, readers)
