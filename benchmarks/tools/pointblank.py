"""pointblank on Polars."""

import pointblank as pb

from benchmarks.tools import polars_input


def prepare(job):
    read = polars_input.reader(job)

    def run():
        plan = pb.Validate(read())
        for rule in job.rules:
            kind, column, value = rule
            if kind == "required":
                plan = plan.col_vals_not_null(column)
            elif kind == "range":
                plan = plan.col_vals_between(column, *value, na_pass=True)
            elif kind == "allowed":
                plan = plan.col_vals_in_set(column, value)
            elif kind == "pattern":
                plan = plan.col_vals_regex(column, f"^(?:{value})$", na_pass=True)
            elif kind == "unique":
                plan = plan.rows_distinct(value)
            else:
                plan = plan.col_vals_expr(polars_input.holds(rule, job))
        return plan.interrogate(get_first_n=5, collect_tbl_checked=False)

    return run


def counts(plan, job):
    return dict(zip((rule.name for rule in job.rules), plan.n_failed().values(), strict=True))
