class UsageError(ValueError):
    """Bad usage or input. The message is a sentence for the user; the command exits 2."""
