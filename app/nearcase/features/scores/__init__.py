"""Making and retracting scores."""
