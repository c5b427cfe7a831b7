"""What the tools that stand on Polars share: reading a job's rows, and the rules that they have no word for."""

import polars as pl

TYPES = {"integer": pl.Int64, "float": pl.Float64, "string": pl.String, "date": pl.Date, "timestamp": pl.Datetime("us")}


def reader(job):
    schema = {name: TYPES[kind] for name, kind in job.types.items()}
    if job.form == "pandas":
        frame = job.frame()
        return lambda: pl.from_pandas(frame).cast(schema)
    if job.form == "csv":
        return lambda: pl.scan_csv(job.path, schema_overrides=schema).collect()
    return lambda: pl.read_parquet(job.path)


def holds(rule, job):
    """A `max_length`, `ordered` or `references` rule as an expression."""
    if rule.kind == "max_length":
        return pl.col(rule.column).str.len_chars() <= rule.value
    if rule.kind == "ordered":
        return pl.col(rule.column) <= pl.col(rule.value)
    return pl.col(rule.column).is_in(pl.read_parquet(job.parent)[rule.value].implode())
