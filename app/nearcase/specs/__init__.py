"""The spec: its TOML file, its rules, and its inference from a table."""
