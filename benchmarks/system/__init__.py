"""The benchmarks of the interfaces, the storage and the scaling of every kind of job."""
