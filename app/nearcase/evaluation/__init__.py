"""Metrics, their intervals, and the result types that reports draw."""
