"""The benchmarks of clusters and of single cells."""
