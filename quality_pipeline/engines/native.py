"""What a query in a store's own SQL returned, and how to learn that without fetching it all."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Returned(NamedTuple):
    """A query's result, of which `rows` are the first few of `total`. Names in `columns` may repeat."""

    total: int
    columns: Sequence[str]
    rows: list[Any]


def first_and_count(sql: str, keep: int, fetch: Callable[[str], tuple[Sequence[str], list[Any]]]) -> Returned:
    """`fetch` gives a small result's names and rows. The query runs again only if it returns more than `keep`."""
    columns, rows = fetch(f"SELECT * FROM (\n{sql}\n) AS t LIMIT {keep + 1}")
    total = len(rows) if len(rows) <= keep else fetch(count_sql(sql))[1][0][0]
    return Returned(max(total, len(rows)), columns, rows[:keep])


def count_sql(sql: str) -> str:
    return f"SELECT count(*) FROM (\n{sql}\n) AS t"
