"""Tables read from a database, and SQL checks that compare them with each other."""
