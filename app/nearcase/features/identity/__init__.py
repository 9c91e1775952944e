"""Merging, unmerging and erasing patients, across every feature that holds their data."""
