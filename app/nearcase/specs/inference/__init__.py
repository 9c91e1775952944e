"""A spec from a table alone."""
