"""Connections, group commit, migration and backup."""
