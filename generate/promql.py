"""PromQL that alerts and dashboards share."""

REPLICA_LABELS = (
    "instance",
    "pod",
    "container",
    "endpoint",
    "service",
    "job",
    "node",
    "kubernetes_pod_name",
    "pod_template_hash",
    "prometheus_replica",
)
"""What differs between two exporter pods, or between a pod and its replacement."""


def merged(series: str, *also: str) -> str:
    """One series however many exporters report it. `without` keeps a user's own labels, such as `cluster`."""
    return f"max without ({', '.join((*REPLICA_LABELS, *also))}) ({series})"
