"""Load a bulk expression matrix and join it to its sample sheet."""
