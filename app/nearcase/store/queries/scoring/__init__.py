"""Scores, and what is stored with them."""
