"""Interpret a loaded matrix: its orientation, its genes, its statistics and its scale."""
