"""From verdicts to the set of components that is safe to delete."""
