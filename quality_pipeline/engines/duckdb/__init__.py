"""DuckDB as the engine of files, frames and every embedded store, with its shortcuts."""
