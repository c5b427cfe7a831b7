"""Reading a store as another program would, without the toolkit."""

import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb

from quality_pipeline_tests.stores.lake import clients

# A new session writes this cache if it is out of date, so a server with a full disk may refuse one.
NO_ROOM_FOR_A_SESSION = "could not write init file"


class Locked(Exception):
    """The engine admits no new client now: DuckDB while another process writes, or PostgreSQL with a full disk."""


def location(url):
    return Path(url.partition(":///")[2])


@contextmanager
def client(url, *tables):
    """A connection on which `tables` can be queried by their plain names."""
    kind = url.partition(":")[0]
    if kind == "postgresql":
        import psycopg

        try:
            connection = psycopg.connect(url, autocommit=True)
        except psycopg.OperationalError as error:
            raise Locked if NO_ROOM_FOR_A_SESSION in str(error) else error from None
    elif kind == "sqlite":
        connection = sqlite3.connect(location(url), timeout=60, isolation_level=None)
    elif kind == "duckdb":
        try:
            connection = duckdb.connect(location(url), read_only=True)
        except duckdb.IOException as error:
            raise Locked if "lock" in str(error) else error from None
    else:
        connection = duckdb.connect()
        for table in tables:
            connection.register(
                table, clients.read(url, table) if clients.is_lake(url) else _files(location(url), table, kind)
            )
    with closing(connection):
        yield connection


def _files(folder, table, kind):
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    read = pyarrow.csv.read_csv if kind == "csv" else pyarrow.parquet.read_table
    paths = [*folder.glob(f"{table}.{kind}"), *folder.glob(f"{table}/*")]
    return pa.concat_tables([read(pa.BufferReader(path.read_bytes())) for path in paths])


def query(url, sql, *tables):
    with client(url, *tables) as connection:
        return connection.execute(sql).fetchall()


def leftovers(url, scratch):
    """Whatever a build made that is neither a table nor a record. `scratch` was its temporary folder."""
    found = [path for path in scratch.rglob("*") if path.is_file()]
    if url.startswith("postgresql"):
        return found + query(url, "SELECT relname FROM pg_class WHERE relpersistence <> 'p' OR relname ~ 'staging'")
    if clients.is_lake(url):
        return found + clients.leftovers(url)
    files = (path for path in location(url).parent.rglob("*") if path.is_file())
    return found + [path for path in files if "staging" in path.parts or path.suffix in (".partial", ".tmp")]
