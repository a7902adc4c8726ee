"""`clusterproof batch`: read a manifest of jobs, run it on a service, and resume it."""
