"""Writes the stores in this folder. Run it with commit e948d66 on PYTHONPATH, and the tests' package beside it.

Each is the pipeline here after one build. A server's store is kept as the statements that make it again.
"""

import json
import lzma
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import quality_pipeline as qp

HERE = Path(__file__).parent


def build(url, folder):
    """`rates` is external, so another pipeline writes it first."""
    (folder / "other").mkdir()
    (folder / "other" / "rates.sql").write_text("SELECT 3 AS rate")
    command = [sys.executable, "-m", "quality_pipeline.cli", "build", "--store", url]
    subprocess.run([*command, "other"], cwd=folder, check=True)
    shutil.copytree(HERE / "pipeline", folder / "pipeline")
    assert subprocess.run([*command, "pipeline"], cwd=folder).returncode == 1  # held_back is rejected


def write_local(kind, name):
    with tempfile.TemporaryDirectory() as folder:
        build(f"{kind}:///store/{name}", Path(folder))
        for locks in Path(folder).glob("store/**/*locks"):
            shutil.rmtree(locks)
        shutil.make_archive(str(HERE / kind), "xztar", Path(folder, "store"), owner="root", group="root")


def write_hourly():
    """Both folder stores of the hourly pipeline. Their files have colons in their names."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(HERE / "hourly", Path(folder, "pipeline"))
        for kind in ("parquet", "csv"):
            command = [sys.executable, "-m", "quality_pipeline.cli", "build", "--store", f"{kind}:///stores/{kind}"]
            subprocess.run([*command, "pipeline"], cwd=folder, check=True)
            shutil.rmtree(Path(folder, "stores", kind, "_quality", "locks"))
        shutil.make_archive(str(HERE / "hourly"), "xztar", Path(folder, "stores"), owner="root", group="root")


def write_postgres():
    from quality_pipeline_tests.servers.postgres import binaries, cluster

    with cluster() as server, server.database() as url, tempfile.TemporaryDirectory() as folder:
        build(url, Path(folder))
        dump = subprocess.check_output([binaries() / "pg_dump", "--inserts", "--no-owner", url], text=True)
    lines = [line for line in dump.splitlines() if line and not line.startswith(("--", "\\"))]
    (HERE / "postgresql.sql.xz").write_bytes(lzma.compress("\n".join(lines).encode()))


def write_spark(url):
    """`url` names an empty schema, which the statements call SCHEMA."""
    with tempfile.TemporaryDirectory() as folder:
        build(url, Path(folder))
    schema, tables, views = url.rpartition("schema=")[2], [], []
    with qp.open_store(url).session(read_only=True) as session:
        engine, catalog = session.engine, session.engine.catalog
        for name in catalog.names():
            own = catalog.qualified(name)
            if text := catalog.describe(name).get("view_text"):
                views.append(f"CREATE VIEW {own} AS {text}")
                continue
            types = [row[:2] for row in engine.fetch(f"DESCRIBE QUERY SELECT * FROM {own}")]
            columns = ", ".join(f"`{column}` {kind}" for column, kind in types)
            tables.append(f"CREATE TABLE {own} ({columns}) USING parquet PARTITIONED BY (qp__version)")
            texts = ", ".join(f"CAST(`{column}` AS STRING)" for column, _ in types)
            rows = [", ".join(map(engine.dialect.literal, row)) for row in engine.fetch(f"SELECT {texts} FROM {own}")]
            casts = ", ".join(f"CAST(col{place} AS {kind})" for place, (_, kind) in enumerate(types, 1))
            tables.append(f"INSERT INTO {own} SELECT {casts} FROM VALUES ({'), ('.join(rows)})")
    statements = [statement.replace(schema, "SCHEMA") for statement in tables + views]
    (HERE / "spark.json.xz").write_bytes(lzma.compress(json.dumps(statements).encode()))


if __name__ == "__main__":
    if sys.argv[1:]:
        write_spark(sys.argv[1])
    else:
        for local in {"duckdb": "store.duckdb", "parquet": "store", "csv": "store", "sqlite": "store.sqlite"}.items():
            write_local(*local)
        write_hourly()
        write_postgres()
