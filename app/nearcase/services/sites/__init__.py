"""A site's own data: uploads, memory, outcomes and quality."""
