"""Training that starts from another bundle."""
