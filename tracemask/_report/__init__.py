"""The results of an audit, and their forms."""
