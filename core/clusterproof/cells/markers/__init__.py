"""Marker genes: against each similar cluster for matching, and against the rest for markers.csv."""
