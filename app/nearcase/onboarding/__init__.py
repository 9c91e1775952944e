"""Checks on a site's upload, and its before-and-after report."""
