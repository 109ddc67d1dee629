"""Spans, the spool and the DuckDB store. Private to tracemask; it never runs an app."""
