"""What all kinds of job share: requests, stages, the stage runner and output files."""
