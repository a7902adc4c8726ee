"""The text formats that add their own lines to a delimited table."""
