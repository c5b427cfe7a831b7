"""`dbt build` on DuckDB: a table, its tests at severity warn, and a summary."""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.job import SUMMARY

_ROWS = "{{ ref('lineitem') }}"


def query_of(rule, rows=_ROWS):
    if rule.kind == "unique":
        return f"SELECT unnest(range(count(*))) FROM {rows} GROUP BY {', '.join(rule.value)} HAVING count(*) > 1"
    return f"SELECT * FROM {rows} WHERE {rule.violation}"


def write_project(job, models, tests=None):
    tests = tests or {rule.name: query_of(rule) for rule in job.rules}
    output = {"type": "duckdb", "path": "warehouse.duckdb", "threads": 2}
    project = {
        "name": "benchmark",
        "profile": "benchmark",
        "flags": {"send_anonymous_usage_stats": False},
        "models": {"+materialized": "table"},
        "data_tests": {"+severity": "warn"},
    }
    files = {
        "dbt_project.yml": json.dumps(project),
        "profiles.yml": json.dumps({"benchmark": {"target": "local", "outputs": {"local": output}}}),
        **{f"models/{name}.sql": text for name, text in models.items()},
        **{f"tests/{name}.sql": text for name, text in tests.items()},
    }
    for name, text in files.items():
        Path(job.folder, name).parent.mkdir(exist_ok=True)
        Path(job.folder, name).write_text(text)


def prepare(job):
    summary = SUMMARY.replace("FROM lineitem", f"FROM {_ROWS}")
    write_project(job, {"lineitem": f"SELECT * FROM '{job.path}'", "summary": summary})
    return parsed(job)


def parsed(job):
    """The command that builds the project."""
    dbt = Path(sys.executable).with_name("dbt")
    subprocess.run([dbt, "parse"], cwd=job.folder, check=True)  # a project in use has been parsed before
    return [dbt, "build"]


def failures(job):
    results = json.loads(Path(job.folder, "target", "run_results.json").read_text())["results"]
    return {result["unique_id"].split(".")[-1]: result["failures"] for result in results}


def counts(output, job):
    found = failures(job)
    return {rule.name: found[rule.name] for rule in job.rules}
