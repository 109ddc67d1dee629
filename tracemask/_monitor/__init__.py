"""Audits of live traffic, round after round, and alerts when what they find changes."""
