"""Two versions of a model: whether they mean the same, and what the one stored in the terms of the other."""
