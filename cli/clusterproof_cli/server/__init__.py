"""`clusterproof serve`: run and supervise Redis, a worker and the API on one machine."""
