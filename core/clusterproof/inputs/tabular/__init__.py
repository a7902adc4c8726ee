"""The Table type, the classification of its columns, and conversions to and from it."""
