"""Measures the exporter beside a plain Kubernetes client on a real API server: run `make benchmark`."""
