"""The toolkit's only Dagster code."""
