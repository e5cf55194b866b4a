"""Findings as metrics, JSON, a web page and a terminal report."""
