"""Writes the committed files that are derived from the code: run `make generate`."""
