"""The audit: which replays to run, and what they show."""
