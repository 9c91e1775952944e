"""A site's feed of results, and the scores that it keeps current."""
