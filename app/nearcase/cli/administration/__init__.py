"""The commands that change a database: its schema, sites, keys, issuers and models."""
