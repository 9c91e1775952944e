"""Recipes, validation, comparison and label review."""
