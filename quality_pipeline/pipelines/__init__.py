"""The shipped pipelines, written on the public API alone."""
