"""Reconcile the pairwise matches into harmonized labels."""
