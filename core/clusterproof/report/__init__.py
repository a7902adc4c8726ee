"""Render report.html, the figures and the workbook from the tables of a finished job."""
