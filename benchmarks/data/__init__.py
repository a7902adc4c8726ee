"""The public and simulated inputs of the benchmarks."""
