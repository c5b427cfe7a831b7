"""Ages and scores: a raw file with corrupt rows, a SQL filter and a pandas step."""
