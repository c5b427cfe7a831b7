"""`dbt build` of many small tables on DuckDB, with their tests at severity warn."""

from benchmarks.many_tables import INPUTS, agreed, select
from benchmarks.tools.dbt_duckdb import failures, parsed, query_of, write_project


def _ref(name):
    return f"{{{{ ref('{name}') }}}}"


def prepare(job):
    models = {name: select(job, _ref(upstream) if upstream else f"'{job.path}'") for name, upstream in INPUTS.items()}
    tests = {f"{name}_{rule.name}": query_of(rule, _ref(name)) for name in INPUTS for rule in job.rules}
    write_project(job, models, tests)
    return parsed(job)


def counts(output, job):
    found = failures(job)
    return agreed([{rule.name: found[f"{name}_{rule.name}"] for rule in job.rules} for name in INPUTS])
