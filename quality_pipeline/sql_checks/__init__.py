"""Folders of SQL checks, run as written and read-only, with no pipeline."""
