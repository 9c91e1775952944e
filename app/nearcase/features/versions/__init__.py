"""Registering, comparing and activating a model's versions."""
