"""What runs SQL: one protocol, a package for each engine, and the translation of DuckDB's SQL for the others."""
