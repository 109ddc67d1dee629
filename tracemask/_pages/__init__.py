"""The collector's web pages. They only read the store."""
