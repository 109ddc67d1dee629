"""Choosing which calls start a trace."""
