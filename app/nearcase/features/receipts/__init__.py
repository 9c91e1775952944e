"""Stored scores, and reading them."""
