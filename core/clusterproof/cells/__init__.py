"""Single-cell datasets and other item tables: cleaning, summaries, markers and clustering."""
