"""The V-score of a split and its significance: exact, by permutation and against random sets."""
