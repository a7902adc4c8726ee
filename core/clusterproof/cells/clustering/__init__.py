"""Clustering algorithms, and the detection of outliers."""
