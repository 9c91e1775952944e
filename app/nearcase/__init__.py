"""Calibrated clinical risk scores from a hospital's own small table."""
