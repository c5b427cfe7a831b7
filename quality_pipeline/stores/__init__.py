"""Where tables live: one small protocol, and one module for each engine."""
