"""A contract and rows, to a few queries, to results. The only place that casts values."""
