"""Making a plan's cuts in a running app: the plan file, and `tracemask.apply`."""
