"""Connections, commits, migration and backup."""
