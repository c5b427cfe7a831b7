"""The difference between two sets of rows, found in the engine that holds them."""
