"""Making, reading and retracting scores."""
