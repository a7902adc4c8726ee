"""The figures of a study or a segregation."""
