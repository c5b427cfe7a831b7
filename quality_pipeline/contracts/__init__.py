"""What a table promises: the model, its rules and its YAML form. No database is touched here."""
