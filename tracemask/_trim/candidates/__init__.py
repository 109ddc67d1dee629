"""What might be cut, read from the recordings."""
