"""datacompy's comparison of two Polars frames, without its report."""

import polars as pl
from datacompy import PolarsCompare


def prepare(job):
    def run():
        found = PolarsCompare(pl.read_parquet(job.path), pl.read_parquet(job.parent), job.options["key"])
        return found, found.count_matching_rows()

    return run


def counts(outcome, job):
    found, matching = outcome
    columns = {each["column"]: each["unequal_cnt"] for each in found.column_stats if each["unequal_cnt"]}
    rows = {"added": found.df2_unq_rows.height, "removed": found.df1_unq_rows.height}
    return rows | {"changed": found.intersect_rows.height - matching} | columns
