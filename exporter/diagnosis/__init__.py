"""From a snapshot to findings, with no I/O."""
