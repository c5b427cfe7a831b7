"""DuckDB's SQL for PostgreSQL, with the same result. What is not known to give the same result is refused."""
