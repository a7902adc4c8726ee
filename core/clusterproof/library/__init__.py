"""The Python library: one function per kind of job, the result classes, and local execution."""
