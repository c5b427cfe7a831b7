"""One Spark Connect session: every statement leaves through it, and its errors come back as the toolkit's."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Iterator
from concurrent import futures
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import grpc
import pyarrow as pa

from quality_pipeline.engines.cancellation import cancellable
from quality_pipeline.engines.engine import SQL_LOG
from quality_pipeline.errors import QueryError, StoreError
from quality_pipeline.names import NameSet

with warnings.catch_warnings():
    # The client's warning is about its own conversions to pandas 3. Only Arrow crosses this connection.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    from pyspark.errors import AnalysisException, PySparkException
    from pyspark.logger import PySparkLogger
    from pyspark.sql.connect import proto
    from pyspark.sql.connect.client import DefaultChannelBuilder
    from pyspark.sql.connect.client.retries import DefaultPolicy
    from pyspark.sql.connect.session import SparkSession
    from pyspark.sql.types import StructType

warnings.filterwarnings("ignore", r"\[RETRIES_EXCEEDED\]")  # an error follows
# The client logs failed queries whole, with the values that they quote.
for _logger in ("SQLQueryContextLogger", "DataFrameQueryContextLogger", "pyspark.sql.connect.logging"):
    PySparkLogger.getLogger(_logger).disabled = True

# What a verdict depends on, whatever the server's own settings are.
SETTINGS = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.caseSensitive": "false",
    "spark.sql.decimalOperations.allowPrecisionLoss": "false",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.legacy.allowHashOnMapType": "true",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.scripting.enabled": "true",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    "spark.sql.variable.substitute": "false",
}
_CLUSTER_FAULT = re.compile(
    r"ExecutorLostFailure|FetchFailed|OutOfMemoryError|No space left on device|SparkContext was shut down"
    r"|stopped SparkContext|INVALID_HANDLE\.\w+|NO_ACTIVE_SESSION"
)


class Refused(QueryError):
    """A statement that Spark refused.

    `condition` is Spark's name for the fault, such as SCHEMA_NOT_FOUND, and `about` the quoted names that it concerns.
    """

    def __init__(self, condition: str, about: Iterable[str], message: str, without_values: str | None) -> None:
        super().__init__(message, without_values)
        self.condition, self.about = condition, NameSet(about)


class Connection:
    """A session on a Spark Connect server. `shown` is its address without the secrets."""

    def __init__(self, address: str, shown: str, timezone: str | None = None) -> None:
        self._address, self._shown, self._lost = address, shown, False
        with self._translated():
            self._session = SparkSession(address)
        self._client = self._session.client
        # The client's own policy retries in silence for ten minutes.
        self._client.set_retry_policies([DefaultPolicy(max_retries=4, jitter=0)])
        self.timezone = timezone
        settings = SETTINGS | {"spark.sql.session.timeZone": timezone or "UTC"}
        pairs = [proto.KeyValue(key=key, value=value) for key, value in settings.items()]
        try:
            with self._translated():
                self._client.config(proto.ConfigRequest.Operation(set=proto.ConfigRequest.Set(pairs=pairs)))
        except BaseException:
            self.close()
            raise
        self._client.set_retry_policies([DefaultPolicy(max_retries=7, max_backoff=5000, jitter=0)])

    def close(self) -> None:
        """Also stops whatever the session is still running."""
        # The client frees results in the background, and the server logs an error for each that comes after the
        # session's end. Only closing the client waits for them, so a second client ends the session.
        self._session.release_session_on_close = False
        self._session.stop()
        if not self._lost:
            channel = DefaultChannelBuilder(self._address)
            channel.set(channel.PARAM_SESSION_ID, self._session.session_id)
            ending = SparkSession(channel)
            ending.client.set_retry_policies([DefaultPolicy(max_retries=4, jitter=0)])
            ending.stop()

    def interrupt(self) -> None:
        self._client.interrupt_all()

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        return [row for part in self.batches(sql) for row in zip(*(c.to_pylist() for c in part.columns), strict=True)]

    def script(self, *statements: str) -> None:
        """Run short statements in order until one fails, even if this process dies or is interrupted meanwhile."""
        with futures.ThreadPoolExecutor(1) as pool:  # on this thread, Ctrl-C would cancel it between two statements
            pool.submit(self.fetch, f"BEGIN {'; '.join(statements)}; END").result()

    def batches(self, sql: str) -> Iterator[pa.Table]:
        with cancellable(self.interrupt), self._translated():
            yield from (
                part for part in self._client.to_table_as_iterator(_plan(sql), {}) if isinstance(part, pa.Table)
            )

    def describe(self, sql: str) -> StructType:
        with self._translated():
            return self._client.schema(_plan(sql))

    def upload(self, table: pa.Table, view: str) -> None:
        """Make the rows a view of this session alone."""
        SQL_LOG.debug("-- %s rows are uploaded as %s", table.num_rows, view)
        from pyspark.sql.pandas.types import from_arrow_schema

        with self._translated():
            schema = from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
            self._session.createDataFrame(table, schema).coalesce(1).createOrReplaceTempView(view)

    def parquet(self, paths: list[str], view: str) -> None:
        """Make files a view of this session alone, with Spark's facts about each row's file as `_metadata`."""
        SQL_LOG.debug("-- %s Parquet files are opened as %s", len(paths), view)
        with self._translated():
            reader = self._session.read.option("recursiveFileLookup", "true")  # so `day=1/` makes no column
            reader.parquet(*paths).select("*", "_metadata").createOrReplaceTempView(view)

    def setting(self, key: str) -> str | None:
        with self._translated():
            return self._client.get_configs(key)[0]

    def now(self) -> datetime:
        """By the server's clock, which all writers share. The query needs no worker."""
        return datetime.fromtimestamp(self.fetch("SELECT unix_micros(now()) FROM VALUES (1)")[0][0] / 1e6, UTC)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        if self._lost:
            raise StoreError(f"The connection to {self._shown} was lost. Run again when the server is back.")
        try:
            yield
        except (PySparkException, grpc.RpcError) as error:
            raise self._translate(error) from None

    def _translate(self, error: Exception) -> Exception:
        condition = (error.getCondition() if isinstance(error, PySparkException) else None) or ""
        text = str(error).split("\n\nJVM stacktrace")[0]
        status = re.search(r"status = StatusCode\.(\w+)", text)
        if condition in ("RETRIES_EXCEEDED", "INVALID_CONNECT_URL") or status:
            self._lost = True
            cause = status[1] if status else "no answer" if condition == "RETRIES_EXCEEDED" else "the URL is not valid"
            return StoreError(
                f"Cannot reach {self._shown}: {cause.lower()}. Check the URL, as in sc://host:15002/;token=SECRET, "
                "and that the Spark Connect server is running."
            )
        if fault := _CLUSTER_FAULT.search(text):
            return StoreError(f"The cluster at {self._shown} failed: {fault[0]}. Its log says why. Run again.")
        message = re.split(r" SQLSTATE: |\n", text.strip())[0]
        if isinstance(error, AnalysisException):
            return Refused(condition, (error.getMessageParameters() or {}).values(), message, None)
        kind = condition or type(error).__name__
        return Refused(condition, (), message, f"{kind} (the rest is withheld: it may quote a sensitive value)")


def _plan(sql: str) -> proto.Plan:
    """`SparkSession.sql` would take three round trips for this one, and cannot stream Arrow."""
    SQL_LOG.debug(sql)
    return proto.Plan(root=proto.Relation(sql=proto.SQL(query=sql)))
