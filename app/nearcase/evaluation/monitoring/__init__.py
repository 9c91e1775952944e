"""Whether a model stays right at a site."""
