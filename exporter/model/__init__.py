"""What the exporter knows about a cluster, as plain data. Nothing here talks to a cluster."""
