"""The format that release 0.1 stored, and its migration to the current format."""
