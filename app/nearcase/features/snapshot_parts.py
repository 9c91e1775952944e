"""What the features add to every snapshot."""

from nearcase.features.access.queries import Credentials
from nearcase.features.models.queries import CardRevisions
from nearcase.features.webhooks.queries import Receivers
from nearcase.runtime.snapshot import SnapshotPart

PARTS: tuple[type[SnapshotPart], ...] = (Credentials, CardRevisions, Receivers)
