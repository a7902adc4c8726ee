"""The tables and summaries of a study's tests, and their assembly into its output."""
