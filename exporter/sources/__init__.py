"""Where objects come from: files, or a live API server."""
