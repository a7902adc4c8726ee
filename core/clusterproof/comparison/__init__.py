"""Match and harmonize the clusters of several datasets. See docs/methods/comparison.md."""
