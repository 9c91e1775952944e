"""The hospitals that a server serves, and their settings."""
