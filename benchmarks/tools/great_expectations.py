"""Great Expectations on pandas."""

import great_expectations as gx
from great_expectations import expectations


def _expectation(rule):
    kind, column, value = rule
    named = {"meta": {"rule": rule.name}}
    match kind:
        case "required":
            return expectations.ExpectColumnValuesToNotBeNull(column=column, **named)
        case "range":
            return expectations.ExpectColumnValuesToBeBetween(
                column=column, min_value=value[0], max_value=value[1], **named
            )
        case "allowed":
            return expectations.ExpectColumnValuesToBeInSet(column=column, value_set=value, **named)
        case "max_length":
            return expectations.ExpectColumnValueLengthsToBeBetween(column=column, max_value=value, **named)
        case "pattern":
            return expectations.ExpectColumnValuesToMatchRegex(column=column, regex=f"^(?:{value})$", **named)
        case "unique":
            return expectations.ExpectCompoundColumnsToBeUnique(column_list=value, **named)
    return expectations.ExpectColumnPairValuesAToBeGreaterThanB(column_A=value, column_B=column, or_equal=True, **named)


def prepare(job):
    context, frame = gx.get_context(mode="ephemeral"), job.frame() if job.form == "pandas" else None
    suite = gx.ExpectationSuite("rules", expectations=list(map(_expectation, job.rules)))
    rows = context.data_sources.add_pandas("frames").add_dataframe_asset("rows")
    whole = rows.add_batch_definition_whole_dataframe("whole")
    return lambda: whole.get_batch({"dataframe": job.frame() if frame is None else frame}).validate(suite)


def counts(outcome, job):
    return {each.expectation_config.meta["rule"]: each.result["unexpected_count"] for each in outcome.results}
