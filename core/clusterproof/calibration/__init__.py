"""Error rates of the co-clustering score in simulations. See docs/methods/co-clustering.md."""
