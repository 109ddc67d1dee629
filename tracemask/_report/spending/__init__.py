"""The result of `tracemask cost`, and its layout."""
