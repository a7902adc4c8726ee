"""The `clusterproof` command, and the HTTP client that it uses."""
