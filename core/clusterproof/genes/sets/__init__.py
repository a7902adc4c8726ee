"""Gene set collections: parsing them, and joining them to the genes of a matrix."""
