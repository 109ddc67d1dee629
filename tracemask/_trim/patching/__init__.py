"""Turning cuts into a patch: proposing edits to the source loosely, and proving each by replay."""
