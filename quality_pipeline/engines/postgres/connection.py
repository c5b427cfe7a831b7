"""Reaching a PostgreSQL server, and its errors as the toolkit's. No message holds the password."""

from __future__ import annotations

import os
import re
import socket
from collections.abc import Mapping
from datetime import UTC, date, datetime
from typing import Any
from urllib.parse import unquote

import psycopg
from psycopg.adapt import Loader
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.pq import Format

from quality_pipeline.engines.dialect import DUCKDB
from quality_pipeline.errors import QualityPipelineError, QueryError, StoreError

OLDEST_SERVER = 14
_PRINTABLE = ("host", "port", "user", "dbname", "service", "sslmode")
# A server that went silent is given up after about a minute, unless the URL says otherwise.
_DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}
_SETTINGS = {
    "standard_conforming_strings": "on",
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "idle_in_transaction_session_timeout": "0",
    "idle_session_timeout": "0",
    "default_transaction_isolation": "read committed",
    "row_security": "off",  # a query that a policy would filter fails, rather than see a part of the table
    "jit": "off",  # compiling hundreds of counts takes longer than running them
}
# The server's routines that refuse a retype for what depends on the column. Its SQLSTATE is only "not supported".
_RETYPING = ("ATExecAlterColumnType", "RememberAllDependentForRebuilding")
_ENDS = {
    "date": (date.min, date.max),
    "timestamp": (datetime.min, datetime.max),
    "timestamptz": (datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)),
}


class Server:
    """A PostgreSQL server and the credentials to connect to it. `url` is safe to print."""

    def __init__(self, url: str) -> None:
        # Split here, as libpq would take the rest of a password with a bare @ or / for the host, and print it.
        address, *query = re.split(r"\?(?=\w+=)", url.partition("://")[2], maxsplit=1)
        login, _, place = address.rpartition("@")
        user, _, password = login.partition(":")
        pairs = query[0].split("&") if query else []
        shown = "&".join(pair for pair in pairs if pair.partition("=")[0] in _PRINTABLE)
        self.url = f"postgresql://{user}{'@' if user else ''}{place}{'?' if shown else ''}{shown}"
        try:
            keys: dict[str, Any] = conninfo_to_dict(f"postgresql://{place}")
            keys |= {key: unquote(value) for key, value in (("user", user), ("password", password)) if value}
            keys |= {key: unquote(value) for key, value in (pair.split("=", 1) for pair in pairs)}
            self._keys = conninfo_to_dict(make_conninfo(**keys))
            if not re.fullmatch(r"[0-9,]*", str(keys.get("port", ""))):
                raise ValueError
        except (psycopg.Error, ValueError):
            raise StoreError(
                "The PostgreSQL URL is not valid. Write it as postgresql://user:password@host:5432/database, with "
                "libpq's parameters after a ?, and percent-encode a password's special characters."
            ) from None

    def connect(self, settings: Mapping[str, str]) -> psycopg.Connection[tuple[Any, ...]]:
        name = f"quality-pipeline (PID {os.getpid()} on {socket.gethostname()})"
        keys: dict[str, Any] = {**_DEFAULTS, "application_name": name, **self._keys, "client_encoding": "UTF8"}
        try:
            connection = psycopg.connect(autocommit=True, prepare_threshold=None, **keys)
        except psycopg.Error as error:
            cause = re.split(r"failed: (?:FATAL: +)?", str(error).splitlines()[0])[-1].rstrip(".")
            raise StoreError(
                f"Cannot connect to {self.url}: {cause}. Check the URL, and that the server is running."
            ) from None
        try:
            if connection.info.server_version < OLDEST_SERVER * 10_000:
                raise StoreError(f"{self.url} is older than PostgreSQL {OLDEST_SERVER}. Upgrade the server.")
            every = {**_SETTINGS, **settings}
            connection.execute("; ".join(f"SET {key} = {DUCKDB.text(value)}" for key, value in every.items()))
        except BaseException as error:
            connection.close()
            raise (self.translate(error) if isinstance(error, psycopg.Error) else error) from None
        for kind, ends in _ENDS.items():
            connection.adapters.register_loader(kind, _with_infinity(kind, *ends))
        return connection

    def translate(self, error: psycopg.Error) -> QualityPipelineError:
        """The toolkit's error for the driver's. Only the classes that never quote a value are shown unredacted."""
        state, routine = error.sqlstate or "", error.diag.source_function
        message = error.diag.message_primary or str(error).splitlines()[0]
        if state.startswith(("08", "57P")) or (not state and isinstance(error, psycopg.OperationalError)):
            return StoreError(f"Lost the connection to {self.url}: {message.rstrip('.')}. Try again.")
        if state.startswith(("53", "58", "55P03")):
            return StoreError(f"{self.url} could not go on: {message}.")
        withheld = f"{type(error).__name__} (the rest is withheld: it may quote a sensitive value)"
        if routine == "exec_stmt_raise":  # a function's own text, whatever state it claims
            return QueryError(message, f"{(error.diag.context or '').partition(chr(10))[0]}: {withheld}")
        if routine == "check_enable_rls":
            return QueryError(
                f"{message}, which may hide some of its rows. Connect as a role with BYPASSRLS, or as the table's "
                "owner if the policy is not forced"
            )
        if error.diag.message_detail and (state == "2BP01" or routine in _RETYPING):  # only the detail names it
            detail = "; ".join(error.diag.message_detail.rstrip(".").splitlines())
            return QueryError(f"{message}: {detail}. Change or drop that view or other object, then build again")
        if state.startswith(("0A", "23", "25", "3F", "40", "42", "54", "55", "57")):
            return QueryError(message)
        if isinstance(error, psycopg.errors.CharacterNotInRepertoire):  # the only one that valid UTF-8 can hold
            return QueryError("A text holds the character NUL, which PostgreSQL cannot store. Remove it at the source.")
        return QueryError(message, withheld)


def _with_infinity(kind: str, first: date, last: date) -> type[Loader]:
    """Loads `infinity` as the last date that Python has, like DuckDB, where psycopg raises."""
    usual: Any = psycopg.adapters.get_loader(psycopg.adapters.types[kind].oid, Format.TEXT)

    class Endless(Loader):
        def __init__(self, oid: int, context: Any = None) -> None:
            self._usual = usual(oid, context)

        def load(self, data: Any) -> Any:
            return {b"-infinity": first, b"infinity": last}.get(bytes(data)) or self._usual.load(data)

    return Endless
