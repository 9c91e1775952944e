"""Judging a recipe on patients that it has not seen."""
