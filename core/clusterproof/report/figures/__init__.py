"""The figures of each kind of job, as the chart descriptions of plotting/charts.py."""
