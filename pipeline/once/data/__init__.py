"""Data sets, and the tables that `ingest` makes of their raw files."""
