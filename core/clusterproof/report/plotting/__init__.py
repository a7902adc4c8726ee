"""Plotting primitives that the figures share: charts, layout, labels, colors and heatmaps."""
