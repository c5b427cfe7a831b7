"""dataframely, whose `filter` also separates the failing rows."""

from pathlib import Path

import dataframely as dy

from benchmarks.tools import polars_input

_COLUMNS = {"integer": dy.Int64, "float": dy.Float64, "string": dy.String, "date": dy.Date, "timestamp": dy.Datetime}
_RULES = {"nullability": "required", "min": "range", "max": "range", "regex": "pattern", "check": "allowed"}


def _column(job, name):
    options = {"nullable": not job.on(name, "required")}
    options["primary_key"] = any(name in rule.value for rule in job.of("unique"))
    for kind, _, value in job.on(name, "range", "allowed", "max_length", "pattern"):
        if kind == "range":
            options |= {"min": value[0], "max": value[1]}
        elif kind == "allowed":
            options["check"] = lambda column, value=value: column.is_in(value)
        else:
            options |= {"regex": f"^(?:{value})$"} if kind == "pattern" else {kind: value}
    if job.types[name] == "float":
        options |= {"allow_inf": True, "allow_nan": True}
    return _COLUMNS[job.types[name]](**options)


def prepare(job):
    def rule_of(rule):
        return dy.rule()(lambda cls: polars_input.holds(rule, job))

    def declare():
        members = {name: _column(job, name) for name in job.types}
        members |= {rule.name: rule_of(rule) for rule in job.of("ordered", "references")}
        return type("Rows", (dy.Schema,), members)

    # Declaring a rule evaluates it, and reading a parent is part of the work.
    read, schema = polars_input.reader(job), None if job.parent else declare()

    def run():
        _, failures = (schema or declare()).filter(read())
        if job.options.get("failed_rows"):
            failures.write_parquet(Path(job.folder, "failed.parquet"))
        return failures.counts()

    return run


def counts(failures, job):
    found = dict.fromkeys((rule.name for rule in job.rules), 0)
    for name, count in failures.items():
        column, _, rule = name.partition("|")
        found[f"{column}_{_RULES.get(rule, rule)}" if rule else "key_unique" if name == "primary_key" else name] += (
            count
        )
    return found
