"""Cases and samples, and the checks on their values."""
