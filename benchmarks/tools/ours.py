"""`qp.validate`."""

import importlib
from pathlib import Path

import quality_pipeline as qp

_SHORTCUTS = ("engines.duckdb.arrow_scans", "engines.duckdb.value_counts", "audit.arrow_casts")


def declaration(job):
    columns, checks = {name: {"type": kind} for name, kind in job.types.items()}, []
    for kind, column, value in job.rules:
        if kind == "ordered":
            checks.append({"name": f"{column}_ordered", "expect": f"{column} <= {value}"})
        elif kind == "unique":
            checks.append({"name": f"{column}_unique", "unique": value})
        elif kind == "range":
            columns[column] |= {"min": value[0], "max": value[1]}
        else:
            columns[column][kind] = {"required": True, "references": f"parent.{value}"}.get(kind, value)
    return {"on_failure": job.options.get("on_failure", "block"), "columns": columns, "checks": checks}


def prepare(job):
    contract, validate = qp.Contract(**declaration(job)), qp.validate
    reader = {"pandas": "frames", "csv": "delimited", "parquet": "parquet", "postgres": "tables"}[job.form]
    for module in (f"sources.{reader}", *_SHORTCUTS):  # imports are timed for no tool
        importlib.import_module(f"quality_pipeline.{module}")
    if job.form == "csv":
        importlib.import_module("quality_pipeline.audit.batches")
    elif len(job.types) > 100:
        importlib.import_module("pyarrow.parquet")
    data = job.frame() if job.form == "pandas" else qp.open_store(job.url) if job.url else job.path
    references = {"parent": job.parent} if job.parent else None
    failed_rows = Path(job.folder, "failed.parquet") if job.options.get("failed_rows") else None
    return lambda: validate(data, contract, name="lineitem", references=references, failed_rows=failed_rows)


def counts(result, job):
    return by_rule({check.name: check.failed_rows for check in result.checks}, job)


def by_rule(found, job):
    """A range is two checks. Under quarantine `unique` sees only the surviving rows, so its count is another."""
    found |= {rule.name: found[f"{rule.column}_min"] + found[f"{rule.column}_max"] for rule in job.of("range")}
    skipped = job.of("unique") if job.options.get("on_failure") == "quarantine" else []
    return {rule.name: found[rule.name] for rule in job.rules if rule not in skipped}
