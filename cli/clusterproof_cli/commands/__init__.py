"""The subcommands of `clusterproof`, one module per group."""
