"""The `sc://` store: tables in a Spark cluster's catalog, reached through Spark Connect."""
