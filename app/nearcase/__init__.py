"""Calibrated clinical risk scores from a hospital's own small table."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nearcase.frames import TrainedModel, load, train
    from nearcase.inspection.findings import OpenQuestions

__all__ = ["OpenQuestions", "TrainedModel", "load", "train"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that the server and the commands start without pandas.
    if name in __all__:
        return getattr(import_module("nearcase.frames"), name)
    raise AttributeError(f"module 'nearcase' has no attribute {name!r}")
