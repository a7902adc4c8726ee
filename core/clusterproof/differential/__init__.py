"""Gene-level models: negative binomial and linear fits, and empirical Bayes shrinkage."""
