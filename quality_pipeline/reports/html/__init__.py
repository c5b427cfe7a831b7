"""One self-contained HTML page, of a store or of some results."""
