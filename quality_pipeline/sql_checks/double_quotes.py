"""SQLite takes a double-quoted word that names no column for text, so a check with a misspelt name could never fail.

Such a word stays text where that is plainly meant. Any other must name a column.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from sqlglot import exp, tokenize
from sqlglot.tokens import TokenType

from quality_pipeline.contracts.expressions import parse_statements
from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.errors import QueryError

# What does not start as a name does, and the words of SQLite's date functions.
_NO_NAME = re.compile(r"([\W\d].*)?|now|utc|localtime|unixepoch|start of \w+|weekday \d", re.DOTALL | re.IGNORECASE)


def refuse_unknown_names(sql: str, fetch: Callable[[str], list[Any]]) -> None:
    """SQLite prepares the query with those words in backticks, which it never takes for text. Raises QueryError."""
    words = [token for token in tokenize(sql, "sqlite") if token.token_type == TokenType.IDENTIFIER]
    if not (words := [word for word in words if sql[word.start] == '"']):
        return
    texts, strict = _plainly_text(sql, fetch), sql
    for word in reversed(words):
        if word.start not in texts:
            strict = f"{strict[: word.start]} `{word.text.replace('`', '``')}` {strict[word.end + 1 :]}"
    try:
        fetch(f"EXPLAIN QUERY PLAN {strict}")
    except QueryError as error:
        # Any other fault is met again when the query runs as it is written.
        if (name := str(error).removeprefix("no such column: ")) in (word.text for word in words):
            raise QueryError(
                f'There is no column "{name}", and SQLite would take it for text. Mend the name or, if it is text, '
                "put it in single quotes."
            ) from None


def _plainly_text(sql: str, fetch: Callable[[str], list[Any]]) -> set[int]:
    """Where the words start that are no slip for a column's name, and that stand where text does."""
    with suppress(ValueError, QueryError):
        (tree,) = parse_statements(sql, "sqlite")
        tables = {DUCKDB.text(table.name) for table in tree.find_all(exp.Table)}
        names = {name for table in tables for (name,) in fetch(f"SELECT name FROM pragma_table_xinfo({table})")}
        names |= {alias.alias for alias in tree.find_all(exp.Alias) if alias.alias != alias.this.name}
        known = {_letters(name) for name in names}
        return {
            word.this.meta.get("start")
            for word in tree.find_all(exp.Column)
            if not _is_near(word.name, known) and (_NO_NAME.fullmatch(word.name) or _stands_as_text(word, known))
        }
    return set()


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower()) or name


def _is_near(word: str, known: Collection[str]) -> bool:
    """As a slip of the finger is: "shipped" is none for shipped_at."""
    word = _letters(word)
    return bool(difflib.get_close_matches(word, [name for name in known if abs(len(name) - len(word)) < 2], 1, 0.75))


def _stands_as_text(word: exp.Column, known: Collection[str]) -> bool:
    """It is matched against a real column, joined to one, or a later argument beside one; or it labels the result."""
    context = word.parent.parent if isinstance(word.parent, exp.If) and word.parent.arg_key == "ifs" else word.parent
    if isinstance(context, exp.Alias | exp.Select):
        used = {column.name.lower() for column in word.root().find_all(exp.Column) if column is not word}
        return _labels_result(context) and context.alias.lower() not in used
    matched = isinstance(context, exp.Case) and context.this and context.this is not word  # CASE status WHEN "paid"
    either_side = matched or isinstance(context, exp.EQ | exp.NEQ | exp.DPipe)
    later = isinstance(context, exp.In | exp.Like | exp.Glob | exp.Is | exp.Func) and word.arg_key != "this"
    if not context or isinstance(context, exp.Connector) or not (either_side or later):
        return False
    others = context.find_all(exp.Column)
    return any(not other.this.args.get("quoted") or _letters(other.name) in known for other in others)


def _labels_result(node: exp.Expr | None) -> bool:
    return node is None or (isinstance(node, exp.Alias | exp.Select | exp.Union) and _labels_result(node.parent))
