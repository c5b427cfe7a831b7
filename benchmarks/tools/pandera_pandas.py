"""pandera on pandas."""

from collections import defaultdict

import pandas as pd
import pandera.pandas as pandera

from benchmarks.tools import pandera_checks

counts = pandera_checks.counts


def validator(job):
    def check(rule):
        if rule.kind == "ordered":
            return pandera.Check(lambda rows: rows[rule.column] <= rows[rule.value], error=rule.name)
        return pandera.Check(
            lambda rows: rows[rule.column].isin(pd.read_parquet(job.parent)[rule.value]), error=rule.name
        )

    schema = pandera.DataFrameSchema(
        pandera_checks.columns(pandera, job, defaultdict(lambda: None)),
        checks=[check(rule) for rule in job.of("ordered", "references")],
        unique=next((rule.value for rule in job.of("unique")), None),
    )

    def validate(frame):
        try:
            schema.validate(frame, lazy=True, inplace=True)
        except pandera.errors.SchemaErrors as errors:
            return errors

    return validate


def prepare(job):
    validate, frame = validator(job), job.frame() if job.form == "pandas" else None
    return lambda: validate(job.frame() if frame is None else frame)
