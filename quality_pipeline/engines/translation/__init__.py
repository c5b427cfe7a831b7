"""DuckDB's SQL for another engine, with the same result. What is not known to give the same result is refused."""
