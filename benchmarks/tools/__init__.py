"""A module for each tool, with `prepare(job)` and `counts(outcome, job)`: the failing rows by rule.

`prepare` imports and declares. Reading a file, or converting a frame, belongs to the work that it returns.
"""

# name: (environment, module)
TOOLS = {
    "ours": (None, "ours"),
    "ours-build": (None, "ours_build"),
    "ours-many": (None, "ours_many"),
    "ours-load": (None, "ours_load"),
    "ours-diff": (None, "ours_diff"),
    "datacompy": ("datacompy", "datacompy"),
    "pandera-polars": ("frames", "pandera_polars"),
    "pandera-pandas": ("frames", "pandera_pandas"),
    "dataframely": ("frames", "dataframely"),
    "pointblank": ("frames", "pointblank"),
    "soda": ("soda", "soda"),
    "great-expectations": ("gx", "great_expectations"),
    "to-sql": (None, "to_sql"),
    "dbt-duckdb": ("dbt", "dbt_duckdb"),
    "floe": ("floe", "floe"),
    "dbt-many": ("dbt", "dbt_many"),
    "stock-dagster": ("dagster", "stock_dagster"),
    "dagster-start": (None, "dagster_start"),
}
