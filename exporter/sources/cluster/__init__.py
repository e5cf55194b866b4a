"""A cache of a live cluster: list in pages, then watch."""
