"""Tables compared by the distances between their clusters, or by the thesis's score."""
