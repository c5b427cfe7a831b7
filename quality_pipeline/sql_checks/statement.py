"""The one query in a check's text.

Native SQL is only split into words here, never parsed: the engine alone knows all of its syntax.
"""

from __future__ import annotations

import re
from contextlib import suppress
from itertools import accumulate

from sqlglot.dialects import Dialect
from sqlglot.errors import SqlglotError
from sqlglot.tokens import Token, TokenType

from quality_pipeline.errors import QueryError

_READS = re.compile(r"(\( )*(SELECT|WITH|VALUES|TABLE|FROM|PIVOT|UNPIVOT|PRAGMA (\w+ \. )?FOREIGN_KEY_CHECK)\b")
_WRITES = re.compile(r"(?<!\.)(?<!\bAS) (INTO)\b|[()] (INSERT|UPDATE|DELETE|MERGE) [\w?]")


def only_query(text: str, dialect: str | None) -> str:
    """The query, without the comments and semicolons around it. Raises QueryError for anything but one that reads."""
    if dialect:
        return _only_query(text, dialect)
    # A plug-in's SQL is not known. These have every common way to quote, but MySQL's `\'` could hide a semicolon.
    for other in ("sqlite",) if "\\" in text else ("sqlite", "mysql"):
        with suppress(QueryError):
            return _only_query(text, other)
    return _only_query(text, "postgres")


def with_backticks(sql: str) -> str:
    """SQLite's SQL with its double-quoted names in backticks.

    SQLite takes a double-quoted word that names no column for text, so a check of a dropped column would pass.
    """
    for token in reversed(Dialect.get_or_raise("sqlite").tokenize(sql)):
        if token.token_type == TokenType.IDENTIFIER and sql[token.start] == '"':
            sql = f"{sql[: token.start]} `{token.text.replace('`', '``')}` {sql[token.end + 1 :]}"
    return sql


def _only_query(text: str, dialect: str) -> str:
    try:
        every = Dialect.get_or_raise(dialect).tokenize(text)
    except SqlglotError:
        raise QueryError("The SQL is not valid. Look for an unclosed quote or comment.") from None
    statements: list[list[Token]] = [[]]
    for token in every:
        if token.token_type == TokenType.SEMICOLON:
            statements.append([])
        else:
            statements[-1].append(token)
    statements = [tokens for tokens in statements if tokens]
    if len(statements) != 1:
        fix = "Give each SELECT a file of its own" if statements else "Write one SELECT that returns the faulty rows"
        raise QueryError(f"The file has {len(statements) or 'no'} statements. {fix}.")
    (tokens,) = statements
    words = [_word(text, token) for token in tokens]
    if not _READS.match(" ".join(words)):
        raise QueryError(f"A check is one SELECT and only reads, but this starts with `{tokens[0].text}`.")
    if write := _WRITES.search(" ".join(words)):
        raise QueryError(f"A check is one SELECT and only reads, but this has `{write[1] or write[2]}`.")
    depths = list(accumulate((word == "(") - (word == ")") for word in words))
    if depths[-1] or min(depths) < 0:
        raise QueryError("The SQL is not valid: its brackets do not pair up.")
    return text[tokens[0].start : tokens[-1].end + 1]


def _word(text: str, token: Token) -> str:
    """A keyword, name or sign in capitals, or `?` for anything in quotes."""
    if token.token_type == TokenType.STRING and text[token.end] not in "'\"":
        return token.text.strip().upper()  # the rest of a command such as PRAGMA, which sqlglot leaves whole
    quoted = token.token_type == TokenType.IDENTIFIER or token.token_type.name.endswith("STRING")
    return "?" if quoted else token.text.upper()
