"""The first answer to each request that carried an idempotency key."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import exc, insert, select

from nearcase.store.bulk import BulkInsert
from nearcase.store.database import Connection
from nearcase.store.tables import replies, reply_patients

_LINK = BulkInsert(reply_patients, ("site", "patient_id", "key_digest"))


class AlreadyAnswered(Exception):
    """Another request with the same key was committed first."""


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    media_type: str
    body: bytes


@dataclass(frozen=True, slots=True)
class KeptReply:
    site: str
    key_digest: str
    request_digest: str
    reply: Reply
    # Erasing any of these erases the reply.
    patient_ids: Collection[str]


def add(connection: Connection, kept: Sequence[KeptReply]) -> None:
    rows = [
        {
            "site": one.site,
            "key_digest": one.key_digest,
            "request_digest": one.request_digest,
            "status": one.reply.status,
            "media_type": one.reply.media_type,
            "body": one.reply.body,
            "created_at": datetime.now(UTC),
        }
        # Two servers that lock the same keys in the same order cannot deadlock.
        for one in sorted(kept, key=lambda one: (one.site, one.key_digest))
    ]
    try:
        connection.execute(insert(replies), rows)
    except exc.IntegrityError:
        raise AlreadyAnswered from None
    _LINK.run(
        connection, [(one.site, patient, one.key_digest) for one in kept for patient in one.patient_ids]
    )


def find(connection: Connection, site: str, key_digest: str) -> KeptReply | None:
    """An erased reply has an empty `request_digest`."""
    row = connection.execute(select(replies).filter_by(site=site, key_digest=key_digest)).one_or_none()
    if row is None:
        return None
    patients = select(reply_patients.c.patient_id).filter_by(site=site, key_digest=key_digest)
    reply = Reply(row.status, row.media_type, row.body)
    return KeptReply(site, key_digest, row.request_digest, reply, connection.scalars(patients).all())
