"""Read input files and objects, and validate them into typed tables and matrices."""
