"""Gene-set tests on arrays: rotation, competitive and over-representation tests, and themes."""
