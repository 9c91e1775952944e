"""The server's features. Each folder has its tables, queries, use cases, routes and pages."""

from importlib import import_module
from pathlib import Path


def import_tables() -> None:
    """Completes the schema's `metadata`, which holds only the tables of the features that were imported."""
    for file in sorted(Path(__file__).parent.glob("*/tables.py")):
        import_module(f"{__name__}.{file.parent.name}.tables")
