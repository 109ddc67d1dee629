"""One trial: running the app again on a stored trace, under some interventions."""
