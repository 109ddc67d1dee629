"""The results of `trim` and `verify`, and their words."""
