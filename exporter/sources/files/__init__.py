"""Snapshots and dumps on disk."""
