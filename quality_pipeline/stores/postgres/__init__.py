"""The PostgreSQL store, and PostgreSQL as its engine."""
