"""Measure what a compressed or encoded file expands to, and reject it before it is in memory."""
