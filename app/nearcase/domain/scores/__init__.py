"""Predictions and scores, and the rules for tiers, trends and outcomes."""
