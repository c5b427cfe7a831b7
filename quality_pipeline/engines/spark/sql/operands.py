"""A function's argument in Spark's SQL, and its casts as DuckDB does them."""

from __future__ import annotations

import re

from quality_pipeline.contracts.types import ColumnType
from quality_pipeline.engines.spark.dialect import EPOCH, SPARK
from quality_pipeline.engines.translation.operands import Operand, Untranslatable
from quality_pipeline.errors import QueryError

_TYPES = {
    **dict.fromkeys(("TINYINT", "SMALLINT", "INTEGER", "UTINYINT", "USMALLINT", '"NULL"'), "INT"),
    # Past 64 bits Spark raises an error, where DuckDB goes on.
    **dict.fromkeys(("BIGINT", "UINTEGER", "UBIGINT", "HUGEINT"), "BIGINT"),
    **{name: name for name in ("BOOLEAN", "DATE", "DOUBLE", "FLOAT")},
    "VARCHAR": "STRING",
    "TIMESTAMP": "TIMESTAMP_NTZ",
    "TIMESTAMPTZ": "TIMESTAMP",
    "INTERVAL": "INTERVAL DAY TO SECOND",
}
_text = SPARK.text


def seconds(local: str) -> str:
    """Since 1970, exactly. Spark's own functions would first place the time in the session's zone."""
    return f"CAST({local} - {EPOCH} AS DECIMAL(26,6))"


def replaced(value: str, *pairs: tuple[str, str]) -> str:
    for pattern, new in pairs:
        value = f"regexp_replace({value}, {_text(pattern)}, {_text(new)})"
    return value


def later_of_two(local: str, instant: str, shown: str) -> str:
    """Of a time that the clocks repeat, DuckDB means the second. `shown` is a template for an instant's local time."""
    later = f"({instant} + INTERVAL 1 HOUR)"
    return f"CASE WHEN {shown.format(later)} = {local} THEN {later} ELSE {instant} END"


def _is_plain(native: str) -> bool:
    return native in _TYPES or bool(re.fullmatch(r"DECIMAL\(\d+,\d+\)", native))


class SparkOperand(Operand):
    @staticmethod
    def spelling(native: str) -> str:
        if _is_plain(native):
            return _TYPES.get(native, native)
        try:
            return SPARK.type(ColumnType("other", native=native))
        except QueryError:
            raise Untranslatable from None

    def tried(self, wanted: str) -> str:
        return f"try_cast({self._for(wanted, 'try_cast')} AS {self.spelling(wanted)})"

    def _for(self, wanted: str, cast: str = "CAST") -> str:
        value, whole = self.sql, wanted.endswith(("INT", "INTEGER"))
        if self.type == wanted or self.type == '"NULL"':
            return value
        if not _is_plain(self.type) or not _is_plain(wanted) or "INTERVAL" in (self.type, wanted):
            raise Untranslatable
        if wanted == "VARCHAR":
            return self._as_text()
        if self.type == "VARCHAR":
            return self._from_text(wanted, cast)
        if (self.type, wanted) == ("TIMESTAMP", "TIMESTAMPTZ"):
            return later_of_two(value, f"CAST({value} AS TIMESTAMP)", "CAST({} AS TIMESTAMP_NTZ)")
        if self.floating and (digits := re.fullmatch(r"DECIMAL\(\d+,(\d+)\)", wanted)):
            return f"{cast}(round({value} * 1e{digits[1]}D) AS DECIMAL(38,0)) * 1e-{digits[1]}BD"
        if whole and not self.whole and self.type != "BOOLEAN":  # Spark cuts the fraction off
            return f"rint({value})" if self.floating else f"round({value})"
        return value

    def _as_text(self) -> str:
        value = self.sql
        if self.type == "FLOAT":
            raise Untranslatable
        if self.type == "TIMESTAMPTZ":
            offset = f"date_format({value}, 'xxx')"
            return f"CAST({value} AS STRING) || {replaced(offset, (':00$', ''))}"
        if self.type != "DOUBLE":
            return value
        plain = replaced(f"CAST(CAST({value} AS DECIMAL(38,21)) AS STRING)", (r"(\.\d+?)0+$", "$1"))
        steps = [("inity", ""), (r"(\.0)?e(\d)", "e+$2"), (r"\.0e", "e"), (r"-(\d)$", "-0$1")]
        other = replaced(f"lower(CAST({value} AS STRING))", *steps)
        return f"CASE WHEN abs({value}) >= 1e-4D AND abs({value}) < 1e16D THEN {plain} ELSE {other} END"

    def _from_text(self, wanted: str, cast: str) -> str:
        if wanted.endswith(("INT", "INTEGER")):
            return f"round({cast}({self.sql} AS DECIMAL(38,18)))"
        if wanted in ("DOUBLE", "FLOAT"):  # Java reads 1d and 1f as numbers
            return replaced(self.sql, (r"(?<=[\d.])[dDfF]", "?"))
        if wanted.startswith(("DATE", "TIMESTAMP")):  # and Spark reads 2024, 2024-01 and 12:00 as moments
            return replaced(self.sql, (r"^(\s*\d+)/(\d+)/", "$1-$2-"), (r"^(?!\s*\d+-\d+-\d)", "?"))
        return self.sql
