"""Rearrange a matrix or a sample sheet into one column, or one row, per sample."""
