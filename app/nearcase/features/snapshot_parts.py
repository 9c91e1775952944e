"""What the features add to every snapshot."""

from nearcase.features.access.queries import Credentials
from nearcase.features.models.queries import CardRevisions
from nearcase.runtime.snapshot import Part

PARTS: tuple[type[Part], ...] = (Credentials, CardRevisions)
