"""Cluster the union of two datasets, and score how their clusters share the joint clusters."""
