"""Translation of DuckDB's SQL for another engine. What is not known to give the same result there is refused.

`rewrite` walks a query and gives each function its form: the engine's SQL for it (see `operands`). The forms that all
engines share are in `numbers`, `aggregates`, `texts` and `datetimes`, and an engine's `sql` package has its own.
"""
