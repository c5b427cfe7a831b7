"""The `quality-pipeline` command."""
