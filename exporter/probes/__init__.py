"""Slow, active checks: log reads, TLS handshakes and dry runs."""
