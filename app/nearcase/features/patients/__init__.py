"""Patients over time: trends and the worklist."""
