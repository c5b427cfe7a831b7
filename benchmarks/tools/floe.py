"""Floe, from a CSV file to Parquet. The rules warn, so that all rows are written. It has types and `required`."""

import json
import sys
from pathlib import Path

_TYPES = {"integer": "int64", "float": "float64", "string": "string", "date": "date"}
_RUN = "import floe, json; print(json.dumps(floe.run('floe.yml').entity_reports))"


def prepare(job):
    columns = [
        {"name": name, "type": _TYPES[kind], "nullable": not job.on(name, "required")}
        for name, kind in job.types.items()
    ]
    entity = {
        "name": "lineitem",
        "source": {"format": "csv", "path": job.path, "options": {"separator": ",", "header": True}},
        "sink": {"accepted": {"format": "parquet", "path": "accepted"}},
        "policy": {"severity": "warn"},
        "schema": {"columns": columns},
    }
    config = {"version": "0.1", "report": {"path": "report"}, "entities": [entity]}
    Path(job.folder, "floe.yml").write_text(json.dumps(config))
    return [sys.executable, "-c", _RUN]


def counts(output, job):
    ((file,),) = (entity["files"] for entity in json.loads(output))
    assert file["accepted_count"] == file["row_count"]
    nulls = (column for rule in file["validation"]["rules"] if rule["rule"] == "not_null" for column in rule["columns"])
    found = {column["column"]: column["violations"] for column in nulls}
    return {rule.name: found.get(rule.column, 0) for rule in job.rules}
