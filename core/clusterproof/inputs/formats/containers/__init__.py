"""Readers of the formats that store matrices together with their sample and gene tables."""
