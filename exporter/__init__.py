"""A Prometheus exporter that says what is broken in Knative, why, and what to do."""

__version__ = "0.1.0"
