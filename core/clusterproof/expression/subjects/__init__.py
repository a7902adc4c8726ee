"""Make the subject, and not the sample or the cell, the unit of analysis."""
