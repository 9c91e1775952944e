"""Stored alerts: who has got worse, and who has dealt with it."""
