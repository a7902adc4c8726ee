"""The HTTP API. Routes translate requests into calls to clusterproof_store."""
