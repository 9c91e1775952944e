"""A site's own codes and units, and those that arrive unmatched."""
