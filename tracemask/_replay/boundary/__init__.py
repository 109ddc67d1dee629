"""Keeping a replay from changing anything real."""
