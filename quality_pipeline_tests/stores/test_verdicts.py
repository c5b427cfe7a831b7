"""A database's table, made by its own client, gets the oracle's verdicts."""

import math
import sqlite3
import tempfile
from contextlib import closing
from datetime import date
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quality_pipeline as qp
from quality_pipeline_tests.audit.cases import NOW, PARENT, cases
from quality_pipeline_tests.audit.oracle import expected, verdicts
from quality_pipeline_tests.servers.postgres import COLLATED

pytestmark = pytest.mark.integration

DECLARED = {
    pa.int32(): "INTEGER",
    pa.int64(): "BIGINT",
    pa.float64(): "DOUBLE PRECISION",
    pa.decimal128(9, 3): "NUMERIC(9,3)",
    pa.string(): "VARCHAR(40)",
    pa.bool_(): "BOOLEAN",
    pa.date32(): "DATE",
    pa.timestamp("us"): "TIMESTAMP",
    pa.timestamp("us", "UTC"): "TIMESTAMPTZ",
}


def create(connection, mark, tables, adapt=lambda value: value):
    for name, (schema, rows) in tables.items():
        columns = ", ".join(f'"{field.name}" {DECLARED[field.type]}' for field in schema)
        connection.execute(f'DROP TABLE IF EXISTS "{name}"')
        connection.execute(f'CREATE TABLE "{name}" ({columns})')
        for row in rows:
            values = [adapt(row[column]) for column in schema.names]
            connection.execute(f'INSERT INTO "{name}" VALUES ({", ".join([mark] * len(values))})', values)


def for_sqlite(value):
    return str(value) if isinstance(value, date | Decimal) else value


def for_duckdb(value):
    return "NaN" if isinstance(value, float) and math.isnan(value) else value


@pytest.fixture(scope="module")
def server(postgres):
    import psycopg

    with postgres.database(COLLATED) as url, psycopg.connect(url, autocommit=True) as connection:
        yield url, connection


def in_duckdb(tables, folder, server):
    with duckdb.connect(Path(folder) / "db.duckdb") as connection:
        create(connection, "?", tables, for_duckdb)
    return f"duckdb:///{folder}/db.duckdb"


def in_sqlite(tables, folder, server):
    with closing(sqlite3.connect(Path(folder) / "db.sqlite", isolation_level=None)) as connection:
        create(connection, "?", tables, for_sqlite)
    return f"sqlite:///{folder}/db.sqlite"


def in_postgres(tables, folder, server):
    create(server[1], "%s", tables)
    return server[0]


DATABASES = [in_postgres, in_sqlite, in_duckdb]


def agrees_with_the_oracle(case, server, databases):
    contract, answer = qp.Contract(**case.contract), expected(case, PARENT, NOW)
    tables = {"Data": (case.schema, case.rows), "PARENT": (PARENT.schema, PARENT.to_pylist())}
    with tempfile.TemporaryDirectory() as folder:
        for url in (created(tables, folder, server) for created in databases):
            result = qp.validate(qp.open_store(url), contract, name="data", now=NOW)
            errors = [check.message for check in result.checks if check.status == "error"]
            assert verdicts(result) == answer, (url, errors)


@settings(max_examples=30)
@given(cases(), st.sampled_from(DATABASES))
def test_any_database_agrees_with_the_oracle(server, case, database):
    agrees_with_the_oracle(case, server, [database])


@pytest.mark.slow
@settings(max_examples=150)
@given(cases())
def test_every_database_agrees_with_the_oracle_on_many_tables(server, case):
    agrees_with_the_oracle(case, server, DATABASES)
