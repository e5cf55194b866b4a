"""The failure definitions and their detectors, one module per family."""
