"""The benchmarks of bulk experiments."""
