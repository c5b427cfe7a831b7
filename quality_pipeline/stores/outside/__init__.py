"""Any other database, through SQLAlchemy. It is only read: its rows are copied to DuckDB, and judged there."""
