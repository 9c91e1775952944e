"""Predictions and scores, and the rules for trends and outcomes."""
