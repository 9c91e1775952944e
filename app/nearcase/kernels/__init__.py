"""Prediction arithmetic on plain numpy arrays."""
