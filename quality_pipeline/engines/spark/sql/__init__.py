"""Spark's forms of DuckDB's functions and casts."""
