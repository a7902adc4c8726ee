"""The study job: differential expression, enrichment and segregation for each contrast.

The package name is plural because `clusterproof.study` is the library function.
"""
