"""The training job, which saves a classifier, and the classification job, which applies it."""
