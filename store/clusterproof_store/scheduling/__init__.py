"""Job submission, step leases and worker heartbeats."""
