"""A site's outcomes: which are due, recording them, and what they say of the model."""
