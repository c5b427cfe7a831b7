"""The column checks of pandera, which are the same for pandas and Polars."""


def columns(pandera, job, types):
    check = pandera.Check
    make = {
        "range": lambda value, error: check.in_range(*value, error=error),
        "allowed": lambda value, error: check.isin(value, error=error),
        "max_length": lambda value, error: check.str_length(max_value=value, error=error),
        "pattern": lambda value, error: check.str_matches(f"^(?:{value})$", error=error),
    }
    return {
        name: pandera.Column(
            types[kind],
            [make[rule.kind](rule.value, rule.name) for rule in job.on(name, *make)],
            nullable=not job.on(name, "required"),
        )
        for name, kind in job.types.items()
    }


def counts(errors, job):
    found = dict.fromkeys((rule.name for rule in job.rules), 0)
    for error in errors.schema_errors if errors else ():
        name = getattr(error.check, "error", error.check)
        names = {"not_nullable": f"{error.schema.name}_required", "multiple_fields_uniqueness": "key_unique"}
        cases = error.failure_cases
        cases = cases.collect() if hasattr(cases, "collect") else cases
        # On pandas, a check of several columns lists each row once for each of them.
        found[names.get(name, name)] = cases["index"].nunique() if hasattr(cases, "iloc") else len(cases)
    return found
