"""Load the items × features datasets of a comparison, and their labels."""
