"""Match the clusters of two datasets by markers, by distance or by co-clustering."""
