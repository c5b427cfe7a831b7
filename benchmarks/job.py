"""What one tool is asked to do, in terms that favour none. Peers' environments import this, so it needs no package."""

from __future__ import annotations

import glob
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Rule(NamedTuple):
    """Only `required` judges missing values.

    kind        value
    required
    range       (lowest, highest), inclusive
    allowed     the values
    max_length  characters
    pattern     matches the whole value
    ordered     the column that this one is not after
    unique      the key's columns
    references  the column of the job's `parent`
    """

    kind: str
    column: str
    value: Any = None

    @property
    def name(self) -> str:
        return f"{self.column}_{self.kind}"

    @property
    def violation(self) -> str:
        """A condition in DuckDB's SQL, for the rules that look at one row."""
        column, value = self.column, self.value
        match self.kind:
            case "required":
                return f"{column} IS NULL"
            case "range":
                return f"{column} NOT BETWEEN {value[0]} AND {value[1]}"
            case "allowed":
                return f"{column} NOT IN {tuple(value)}"
            case "max_length":
                return f"length({column}) > {value}"
            case "pattern":
                return f"NOT regexp_full_match({column}, '{value}')"
        assert self.kind == "ordered"
        return f"{column} > {value}"


@dataclass(frozen=True)
class Job:
    """`form` is parquet, csv, pandas or postgres; or diff, of `path` against `parent`.

    `path` may be a glob. `folder` is empty, and the tool's to use.
    """

    form: str
    path: str
    types: dict[str, str]
    rules: list[Rule]
    parent: str | None = None
    url: str | None = None
    folder: str = ""
    options: dict[str, Any] = field(default_factory=dict)

    def on(self, column: str, *kinds: str) -> list[Rule]:
        return [rule for rule in self.rules if rule.column == column and rule.kind in kinds]

    def of(self, *kinds: str) -> list[Rule]:
        return [rule for rule in self.rules if rule.kind in kinds]

    def frame(self) -> Any:
        """The Parquet file in pandas, with dates as datetime64."""
        import pyarrow.parquet as pq

        return pq.read_table(self.path).to_pandas(date_as_object=False)

    def files(self) -> list[str]:
        return sorted(glob.glob(self.path))


# What every tool builds from the audited table.
SUMMARY = (
    "SELECT l_returnflag, l_linestatus, count(*) AS lines, sum(l_extendedprice) AS revenue "
    "FROM lineitem GROUP BY l_returnflag, l_linestatus"
)
