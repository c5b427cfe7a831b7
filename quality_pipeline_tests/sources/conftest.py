import pytest

from quality_pipeline.contracts.model import Contract
from quality_pipeline.engines.duckdb.engine import DuckDB
from quality_pipeline.sources.files import find_files, read_files


@pytest.fixture(scope="package")
def engine():
    with DuckDB() as engine:
        yield engine


@pytest.fixture
def read(engine, tmp_path):
    """The rows of a path or glob, as mappings, for a contract with these columns and `read` settings."""

    def read(pattern, columns=("id", "name"), extra_columns=None, engine=engine, **options):
        columns = columns if isinstance(columns, dict) else {name: {} for name in columns}
        contract = Contract(columns=columns, read=options, extra_columns=extra_columns)
        staged = engine.stage(read_files(engine, find_files(pattern, tmp_path), contract).relation)
        return [dict(zip(staged.columns, row, strict=True)) for row in engine.fetch(f"FROM {staged.sql}")]

    return read


@pytest.fixture
def read_text(read, tmp_path):
    """The same for one file's content, with each row as a tuple."""

    def read_text(content, *columns, name="t.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return [tuple(row.values()) for row in read(name, *columns, **options)]

    return read_text
