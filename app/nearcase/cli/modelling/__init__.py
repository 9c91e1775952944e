"""The commands that read a table: train, compare, review and score."""
