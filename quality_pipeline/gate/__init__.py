"""Stage, audit and quarantine a table, then publish it; skip what is unchanged."""
