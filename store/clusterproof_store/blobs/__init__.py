"""Blob back ends for uploads, large tables, stages and rendered files: directory, S3 and Redis."""
