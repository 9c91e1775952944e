"""Rows that deserve a second look."""
