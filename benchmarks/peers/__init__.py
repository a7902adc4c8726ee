"""The tools with which clusterproof is compared."""
