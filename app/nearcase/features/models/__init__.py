"""Stored bundles, the active version of each, and a site's tiers."""
