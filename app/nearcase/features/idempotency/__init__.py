"""Stored replies, which make a retry safe."""
