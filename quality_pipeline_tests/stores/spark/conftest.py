import logging
from contextlib import closing

import pytest

from quality_pipeline_tests.folders import Folder


@pytest.fixture
def on_spark(spark_url, tmp_path):
    return Folder(tmp_path / "pipeline", spark_url)


@pytest.fixture
def outsider(spark_url):
    """Another program's session, in the store's schema."""
    with closing(connected(spark_url)) as connection:
        yield connection


@pytest.fixture
def statements(caplog):
    """Gives what has been sent to any engine so far."""
    caplog.set_level(logging.DEBUG, "quality_pipeline.sql")
    return lambda: caplog.messages


def connected(url):
    from quality_pipeline.engines.spark.connection import Connection

    address, _, schema = url.partition("/;schema=")
    connection = Connection(address, address)
    connection.fetch(f"CREATE SCHEMA IF NOT EXISTS {schema}")
    connection.fetch(f"USE {schema}")
    return connection
