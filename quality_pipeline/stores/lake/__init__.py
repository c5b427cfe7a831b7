"""The Delta and Iceberg stores: Parquet files that DuckDB writes, registered in an open table format."""
