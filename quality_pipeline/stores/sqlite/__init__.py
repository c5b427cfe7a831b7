"""The SQLite store. SQLite keeps the rows, and DuckDB runs the SQL."""
