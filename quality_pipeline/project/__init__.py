"""A pipeline folder as a graph of tables and checks."""
