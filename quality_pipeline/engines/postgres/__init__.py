"""PostgreSQL as the engine of its own tables."""
