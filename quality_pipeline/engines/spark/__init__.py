"""Spark as an engine, reached through Spark Connect."""
