"""`quality-pipeline build` of many small tables on DuckDB. The rules warn, so that the rows are published."""

import json
import sys
from pathlib import Path

from benchmarks.many_tables import INPUTS, agreed, select
from benchmarks.tools.ours import by_rule, declaration


def prepare(job):
    (pipeline := Path(job.folder, "pipeline")).mkdir()
    for name, upstream in INPUTS.items():
        source = {} if upstream else {"source": job.path, "extra_columns": "drop"}
        (pipeline / f"{name}.yml").write_text(json.dumps(declaration(job) | source | {"on_failure": "warn"}))
        if upstream:
            (pipeline / f"{name}.sql").write_text(select(job, upstream))
    return [Path(sys.executable).with_name("quality-pipeline"), "build", pipeline, "--format=json"]


def counts(output, job):
    tables = [table for table in json.loads(output)["tables"] if table["outcome"] == "published"]
    return agreed([by_rule({check["name"]: check["failed_rows"] for check in t["checks"]}, job) for t in tables])
