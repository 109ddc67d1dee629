"""Answering a replay's calls from what is stored."""
