"""A site's own codes and units, and the codes that it has yet to map."""
