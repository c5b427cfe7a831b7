"""Dagster as its guides have it: pandas assets, the DuckDB IO manager, and pandera in an asset check."""

import json
import pickle
import sys
from pathlib import Path


def prepare(job):
    Path(job.folder, "job").write_bytes(pickle.dumps(job))
    return [sys.executable, "-m", __name__]


def counts(output, job):
    return json.loads(output.splitlines()[-1])


def build(job):
    import dagster as dg
    import pandas as pd
    from dagster_duckdb_pandas import DuckDBPandasIOManager

    from benchmarks.tools import pandera_pandas

    @dg.asset
    def lineitem() -> pd.DataFrame:
        return job.frame()

    @dg.asset_check(asset=lineitem)
    def rules(lineitem: pd.DataFrame) -> dg.AssetCheckResult:
        errors = pandera_pandas.validator(job)(lineitem)
        print(json.dumps(pandera_pandas.counts(errors, job)))
        return dg.AssetCheckResult(passed=errors is None, severity=dg.AssetCheckSeverity.WARN)

    @dg.asset
    def summary(lineitem: pd.DataFrame) -> pd.DataFrame:
        groups = lineitem.groupby(["l_returnflag", "l_linestatus"], as_index=False)
        return groups.agg(lines=("l_orderkey", "size"), revenue=("l_extendedprice", "sum"))

    manager = DuckDBPandasIOManager(database="warehouse.duckdb")
    dg.materialize([lineitem, rules, summary], resources={"io_manager": manager})


if __name__ == "__main__":
    build(pickle.loads(Path("job").read_bytes()))
