"""Stored values, and the quotas and retention rules that limit their size."""
