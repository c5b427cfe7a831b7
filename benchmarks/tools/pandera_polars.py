"""pandera on Polars."""

import pandera.polars as pandera

from benchmarks.tools import pandera_checks, polars_input

counts = pandera_checks.counts


def prepare(job):
    def check(rule):
        return pandera.Check(lambda data: data.lazyframe.select(polars_input.holds(rule, job)), error=rule.name)

    read = polars_input.reader(job)
    schema = pandera.DataFrameSchema(
        pandera_checks.columns(pandera, job, polars_input.TYPES),
        checks=[check(rule) for rule in job.of("ordered", "references")],
        unique=next((rule.value for rule in job.of("unique")), None),
    )

    def run():
        try:
            schema.validate(read(), lazy=True)
        except pandera.errors.SchemaErrors as errors:
            return errors

    return run
