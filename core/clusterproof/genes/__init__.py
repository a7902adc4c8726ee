"""Gene IDs: their types and organisms, and matching them to the rows of a matrix."""
