"""The worklist's rows, and their pages and counts."""
