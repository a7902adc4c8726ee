"""A bulk expression experiment: its samples, scale, normalization and design matrix."""
