"""Patients over time: trends, the worklist, merging and erasure."""
