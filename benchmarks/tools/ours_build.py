"""`quality-pipeline build` of a source, its audit and a summary. The rules warn, so that the rows are published."""

import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.job import SUMMARY
from benchmarks.tools.ours import by_rule, declaration

STORES = {
    "duckdb": "duckdb:///warehouse.duckdb",
    "parquet": "parquet:///warehouse",
    "delta": "delta:///warehouse",
    "iceberg": "iceberg://local/warehouse",
}


def prepare(job):
    pipeline = Path(job.folder, "pipeline")
    pipeline.mkdir()
    contract = declaration(job) | {"source": job.path, "on_failure": "warn"}
    (pipeline / "lineitem.yml").write_text(json.dumps(contract))
    if job.options.get("summary", True):
        (pipeline / "summary.sql").write_text(SUMMARY)
    store = STORES[job.options["store"]]
    os.environ["PYICEBERG_CATALOG__LOCAL__URI"] = f"sqlite:///{job.folder}/catalog.sqlite"
    os.environ["PYICEBERG_CATALOG__LOCAL__WAREHOUSE"] = f"file://{job.folder}"
    command = [Path(sys.executable).with_name("quality-pipeline"), "build", pipeline, "--store", store, "--format=json"]
    if job.options.get("unchanged"):
        subprocess.run(command, cwd=job.folder, check=True, capture_output=True)
    return command


def counts(output, job):
    tables = json.loads(output)["tables"]
    outcome = "unchanged" if job.options.get("unchanged") else "published"
    assert [table["outcome"] for table in tables] == [outcome] * (1 + job.options.get("summary", True))
    return by_rule({check["name"]: check["failed_rows"] for check in tables[0]["checks"]}, job)
