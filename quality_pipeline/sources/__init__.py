"""Users' files, frames and outside tables, as raw rows in an engine. Nothing is cast here."""
